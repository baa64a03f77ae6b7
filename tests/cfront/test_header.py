"""faultcuda.hpp, in a real program."""

import subprocess
import sys
from pathlib import Path

import pytest
from children import errors

from faultcuda._errors import UsageError
from faultcuda._faults import parse_spec

OOM, INVALID, NO_IMAGE, ILLEGAL = 2, 1, 209, 700
SEEN = {
    "counted": f"0 0 {OOM} {OOM} 0 2 {OOM} 0",
    "selected": f"0 {OOM} {INVALID} 0 {NO_IMAGE}",
    "budget": f"0 0 {OOM}",
    "overlapping": f"{INVALID} {OOM} 1 {INVALID} 0 {OOM} 4",
    "threads": f"0 {OOM} {INVALID} 5 5 5 5",
    "live": f"{OOM} 3 memory:32 stream:0 1 0",
    "refused": f"{OOM} 1",
}
SOURCE = Path(__file__).with_name("programs") / "scopes.cu"


@pytest.fixture(scope="session")
def include_flag():
    asked = subprocess.run([sys.executable, "-m", "faultcuda", "--include-dir"], capture_output=True, text=True)
    return f"-I{asked.stdout.strip()}"


@pytest.fixture(scope="session")
def scopes(toolkit, include_flag):
    return toolkit.build("scopes", "-g", "-std=c++17", "--Werror=all-warnings", include_flag, SOURCE)


def seen_by(done):
    return dict(line.partition(" ")[::2] for line in done.stdout.splitlines())


def message_for(spec):
    with pytest.raises(UsageError) as raised:
        parse_spec(spec)
    return f"faultcuda: {raised.value}"


def test_scopes_fail_the_calls_that_they_select(scopes, cli):
    done = cli("run", scopes, *SEEN)
    assert seen_by(done) == SEEN
    assert (done.status, done.report["findings"]) == (0, [])

    live, *bad_specs, condition, at_exit, isolate, too_many = done.stderr.splitlines()[:8]
    line = 1 + next(i for i, text in enumerate(SOURCE.read_text().splitlines()) if text.endswith("// live memory"))
    assert live.startswith("32 bytes of memory from cu")
    assert live.endswith(f"scopes.cu:{line}")
    assert bad_specs == [message_for(spec) for spec in ("maloc=oom", "malloc=oom,nth=0", "")]
    assert condition.endswith("Use `faultcuda run --inject=streams=late`.")
    assert at_exit.endswith("Use `faultcuda run --inject=exit=unloading`.")
    assert "isolate= is for pytest" in isolate
    assert "at most 64 faults" in too_many


def test_a_leak_on_the_injected_path_and_a_fault_that_never_fires_are_findings(scopes, cli):
    done = cli("run", scopes, "leaky", "idle")
    messages = {each["kind"]: each["message"] for each in errors(done)}
    assert (done.status, messages.keys()) == (1, {"leak", "not-fired"})
    assert messages["leak"].startswith("24 bytes")
    assert messages["not-fired"] == "copy=unknown matched no call"


def test_it_throws_without_faultcuda(scopes):
    done = subprocess.run([scopes, "idle"], capture_output=True, text=True)
    assert (done.returncode, "Start it with `faultcuda run -- PROGRAM`" in done.stderr) == (3, True)


@pytest.mark.slow
def test_a_sticky_error_ends_with_its_scope(scopes, cli):
    assert seen_by(cli("run", scopes, "sticky")) == {"sticky": f"{ILLEGAL} {ILLEGAL} 0"}


@pytest.mark.slow
def test_a_fault_in_a_program_that_never_calls_cuda_is_not_fired(tmp_path, cli, include_flag):
    """It is also the strictest build: plain C++, every warning, and not position-independent."""
    (tmp_path / "idle.cpp").write_text('#include <faultcuda.hpp>\nint main() { faultcuda::inject fault("any=oom"); }\n')
    flags = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Wconversion",
        "-Wshadow",
        "-Werror",
        "-fno-pie",
        "-no-pie",
    ]
    subprocess.run(["c++", *flags, include_flag, "idle.cpp", "-ldl", "-o", "idle"], cwd=tmp_path, check=True)
    done = cli("run", "./idle")
    assert (done.status, done.kinds()) == (1, {"./idle": {"not-fired"}})
