"""Under gc=run, Python's collector runs inside each capture, or just before the selected calls."""

import sys

import pytest
from children import findings, replay, run_pytest

from faultcuda._errors import UsageError
from faultcuda._faults import parse_spec

BUGS = {
    "test_python": {"captured", "finalized"},
    "test_dropped_midway": {"captured", "finalized"},
    "test_extension": {"begun", "freed"},
    "test_native_capture_of_python_garbage": {"begun", "finalized"},
}
CURED = [f"[{way}-{cure}]" for way in ("capture", "native_capture") for cure in ("collect", "disable", "threshold")]


@pytest.fixture(scope="module")
def recorder(build_host_code):
    return str(build_host_code("recorder.so", "recorder.cu"))


@pytest.fixture(scope="module")
def tried(folder, device, recorder):
    arguments = "--faultcuda-inject=gc=run", "scenes.py"
    return run_pytest(folder, device, *arguments, RECORDER=recorder)


@pytest.mark.parametrize("name", BUGS)
def test_a_finalizer_breaks_a_capture(tried, blamed, name):
    [finding] = findings(tried.test(name), kind="fragile")
    assert (finding["severity"], blamed(finding)) == ("error", BUGS[name])
    assert "the collector ran inside the capture" in finding["message"]


@pytest.mark.parametrize("name", [*CURED, "test_no_python_runs_in_the_capture"])
def test_a_capture_that_the_collector_cannot_break(tried, name):
    test = tried.test(name)
    assert (test["outcome"], findings(test, kind="fragile")) == ("passed", [])


def test_a_failure_in_which_no_finalizer_called_cuda_is_a_warning(tried):
    assert [each["severity"] for each in findings(tried.test("test_garbage_without_cuda"), kind="fragile")] == [
        "warning"
    ]


def test_the_collector_runs_just_before_the_selected_call(tried, blamed):
    [finding] = findings(tried.test("test_selected"), kind="fragile")
    assert (finding["severity"], blamed(finding)) == ("error", {"copied", "finalized"})
    assert tried.test("test_selected_too_early_to_matter")["outcome"] == "passed"


def test_it_is_a_warning_too_if_a_call_was_selected(folder, device, recorder):
    arguments = "--faultcuda-inject=gc=run,nth=1", "scenes.py::test_garbage_without_cuda"
    done = run_pytest(folder, device, *arguments, RECORDER=recorder)
    assert [each["severity"] for each in findings(done, kind="fragile")] == ["warning"], done.stdout


def test_a_selection_of_no_call_is_an_error(tried):
    assert tried.kinds()["scenes.py::test_selected_nothing"] == {"not-fired"}


def test_a_sweep_tries_it_only_where_there_is_a_capture(folder, device, recorder, monkeypatch):
    monkeypatch.setenv("RECORDER", recorder)
    tests = "scenes.py::test_python", "scenes.py::test_no_capture"
    done = run_pytest(folder, device, "--faultcuda-sweep", *tests)
    [finding] = findings(done, kind="fragile")
    assert (finding["test"], finding["fault"]) == (tests[0], "gc=run")
    again = replay(folder, device, finding)
    assert again.status == 1
    assert "the collector ran inside the capture" in again.stdout


@pytest.mark.parametrize(("way", "lines"), [("enabled", [{"begun", "freed"}]), ("disabled", [])])
def test_a_command(cli, programs, recorder, blamed, way, lines):
    done = cli("run", sys.executable, programs / "scenes.py", way, options=["--inject=gc=run"], RECORDER=recorder)
    assert list(map(blamed, findings(done, kind="fragile"))) == lines
    assert bool(done.status) == bool(lines)


@pytest.mark.parametrize("text", ["gc=run", "gc=run,nth=1", "gc=run,at=a.py:3,nth=2,times=always"])
def test_a_spec_reads_back(text):
    assert list(map(str, parse_spec(text).parts)) == [text]


def test_selectors_beside_a_fault_are_the_faults():
    assert list(map(str, parse_spec("gc=run,malloc=oom,nth=2").parts)) == ["gc=run", "malloc=oom,nth=2"]


@pytest.mark.parametrize("text", ["streams=late,nth=2", "gc=run,twin=skipped", "gc=off"])
def test_a_bad_spec(text):
    with pytest.raises(UsageError):
        parse_spec(text)
