"""Under `streams=late`, a race fails its test and is named by both its lines. Correct code passes."""

from pathlib import Path

import pytest
from children import findings, replay, run_pytest

from faultcuda._faults.conditions import CONDITIONS
from faultcuda._intercept.python import installed

pytestmark = pytest.mark.sim

LATE = "--faultcuda-sweep", "--faultcuda-inject=streams=late"
# For each test, the comments on the lines to blame, and what the message says of them.
RACES = {
    "test_staging[whole-": ({"uploaded", "refilled"}, "wrote to its source"),
    "test_staging[part-": ({"uploaded"}, "the host wrote to its source, before the call at"),
    "test_download[": ({"downloaded", "read"}, "used its target"),
    "test_managed[": ({"produced", "read"}, "may not have run"),
    "test_event[": ({"produced", "consumed"}, "may use the same memory"),
    "test_overwrite[": ({"consumed", "cleared"}, "the memset at"),
    "test_free[": ({"copied", "freed"}, "freed its memory"),
    "test_default_stream[": ({"produced", "read"}, "the copy at"),
    "test_graph[": ({"launched"}, "may use the same memory"),
}
CORRECT = [
    "test_pageable_source_is_reused",
    "test_polls_a_stream",
    "test_spins_on_a_flag",
    "test_waits_for_a_host_function",
    "test_fills_a_source_behind_a_gate",
    "test_reads_a_file_into_the_other_half",
    "test_reuses_freed_memory",
]


@pytest.fixture(scope="module")
def swept(folder):
    return run_pytest(folder, "sim", *LATE, "pipelines.py")


@pytest.fixture(scope="module")
def staged(folder):
    return run_pytest(folder, "sim", "--faultcuda-sweep", "memsets.py")


@pytest.fixture(scope="module")
def unit(toolkit, programs):
    """Compiled once, for a program and a library."""
    return toolkit.build("streams.o", "-g", "-c", "-Xcompiler=-fPIC", programs / "streams.cu")


@pytest.fixture(scope="module")
def streams(toolkit, unit):
    return toolkit.build("streams", "--no-device-link", unit)


@pytest.mark.parametrize("name", RACES)
def test_a_race_in_python(swept, blamed, name):
    lines, words = RACES[name]
    [finding] = swept.test(f"{name}bug]")["findings"]
    assert (finding["kind"], finding["severity"], finding["fault"]) == ("fragile", "error", "streams=late")
    assert blamed(finding) == lines
    assert words in finding["message"]
    assert "it failed under streams=late" in finding["evidence"]


@pytest.mark.parametrize("name", [*(f"{name}fixed]" for name in RACES), *CORRECT])
def test_correct_python(swept, name):
    test = swept.test(name)
    assert (test["trials"], test["findings"]) == (1, [])


def test_a_sweep_tries_it_only_where_work_is_queued(staged):
    assert staged.test("[cudaMemsetAsync]")["trials"] == staged.test("[cudaMemset]")["trials"] + 1


def test_the_finding_replays(staged, folder):
    [finding] = findings(staged.test("[cudaMemsetAsync]"), kind="fragile")
    again = replay(folder, "sim", finding)
    assert again.status == 1
    assert finding["message"] in again.stdout


def test_a_marker_asks_for_it_and_it_ends_with_the_test(staged, blamed):
    [finding] = staged.test("test_marked")["findings"]
    assert (finding["kind"], blamed(finding)) == ("fragile", {"set", "read"})
    assert staged.test("test_after_the_marked_one")["outcome"] == "passed"


def test_the_owners_and_the_kernels_pass_under_every_condition():
    every = ",".join(f"{name}={value}" for name, value in CONDITIONS.items() if name in installed().conditions)
    done = run_pytest(Path(__file__).parents[2], "sim", f"--faultcuda-inject={every}", "tests/kernels/test_wrappers.py")
    assert (done.status, done.report["findings"]) == (0, []), done.stdout
    assert len(done.report["tests"]) > 10


@pytest.mark.parametrize(
    ("scenario", "lines"),
    [("download", {"downloaded", "read"}), ("early_free", {"produced", "freed"}), ("per_thread", {"produced", "read"})],
)
def test_a_race_in_a_command(cli, streams, blamed, scenario, lines):
    done = cli("sweep", streams, scenario, options=["--inject=streams=late"])
    [finding] = done.report["findings"]
    assert (done.status, finding["kind"], finding["severity"], blamed(finding)) == (1, "fragile", "error", lines)


@pytest.mark.parametrize(("scenario", "severities"), [("correct", []), ("own_fault", []), ("count_polls", ["warning"])])
def test_a_correct_command(cli, streams, scenario, severities):
    done = cli("sweep", streams, scenario, "fixed", options=["--inject=streams=late"])
    assert (done.status, done.report["tests"][0]["trials"]) == (0, 1), done.stdout + done.stderr
    assert [each["severity"] for each in done.report["findings"]] == severities


def test_native_code_in_a_python_test(toolkit, unit, folder, blamed):
    library = toolkit.build("streams.so", "--no-device-link", "-shared", unit)
    done = run_pytest(folder, "sim", *LATE, "extension.py", LIBRARY=str(library))
    [finding] = done.report["findings"]
    assert (finding["test"], blamed(finding)) == ("extension.py::test_downloads_early", {"downloaded", "read"})
    assert done.test("test_keeps_the_gil_as_it_waits")["trials"] == 1
