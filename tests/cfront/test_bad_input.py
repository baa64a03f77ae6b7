"""What cannot run on the simulator is named, and is never a finding."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from children import environment

from faultcuda._errors import Unmodelled
from faultcuda._sim.model import cuobjdump


@pytest.mark.parametrize("verb", ["run", "sweep"])
def test_a_stripped_static_runtime_is_refused_at_once(verb, toolkit, cli):
    done = cli(verb, toolkit.build("static", "-Xlinker=-s", "scenarios.cu", runtime="static"), "start_twice", on="sim")
    assert (done.status, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert all(cure in done.stderr for cure in ("/static ", "-cudart shared", "CUDA_RUNTIME_LIBRARY", "not strip"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("libcublas.so.13", "does not model libcublas.so.13"), ("libmine.so", "libmine.so has a statically linked")],
)
def test_a_stripped_library_with_a_runtime_of_its_own_is_named(name, message, toolkit, scenarios, cli, tmp_path):
    """cuBLAS and its kin are built so too."""
    flags = "-shared", "-Xcompiler=-fPIC", "-Xlinker=-s", "-rdc=true"
    built = toolkit.build("stripped.so", *flags, "library.cu", "library_unit.cu", runtime="static")
    (tmp_path / name).symlink_to(built)
    done = cli("sweep", scenarios, "plugin", on="sim", PLUGIN=str(tmp_path / name))
    assert (done.stderr.count(message), done.report["findings"]) == (1, [])
    assert done.test("plugin")["trials"] == 0


@pytest.mark.parametrize("verb", ["run", "sweep"])
def test_an_unmodelled_call_is_named_once_and_excuses_what_follows(verb, scenarios, cli):
    done = cli(verb, scenarios, "leak_after_unmodelled_call", on="sim")
    assert (done.stderr.count("does not model cudaIpcGetMemHandle"), done.report["findings"]) == (1, [])


def test_machine_code_alone_is_named(toolkit, cli):
    program = toolkit.build("machine_code", "-gencode=arch=compute_90,code=sm_90", "scenarios.cu")
    done = cli("sweep", program, "stray_kernel", on="sim")
    assert (done.stderr.count("has only machine code"), done.report["findings"]) == (1, [])


def test_bad_hardware_is_a_usage_error(cli):
    done = cli("run", "true", options=["--sim-devices=1000"], on="sim")
    assert (done.status, "cannot have 1000 devices" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_without_cuobjdump_the_cure_is_named(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Unmodelled, match="pip install nvidia-cuda-cuobjdump"):
        cuobjdump.extract(b"", "ptx")


def children(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.parametrize("scenario", ["wait_in_a_call", "wait_outside_a_call"])
def test_the_program_ends_when_the_simulator_dies(scenario, scenarios):
    command = [sys.executable, "-m", "faultcuda", "run", "--", scenarios, scenario]
    with subprocess.Popen(command, env=environment("sim"), stdout=-1, stderr=-1, text=True) as cli:
        assert cli.stdout.readline() == "waiting\n"
        (simulator,) = (pid for child in children(cli.pid) for pid in children(child))
        os.kill(simulator, signal.SIGKILL)
        assert cli.wait(20) == 2
        said = cli.stderr.read()
    assert ("The simulator's process is gone" in said, "0 errors" in said) == (True, True)
