"""Runs the model-labelled cases of suite/, and compares each verdict with the label in the case's name."""

import re
import shutil

import pytest
from children import CASES, WITH_A_THREAD, replay, run_pytest

WARNINGS = {"late-release", "unnoticed"}
# While an earlier error is pending, its guard also skips the release.
ALSO = {"test_cases.py::test_case[destructor-raised.guarded_by_peek]": {"leak"}}


def label(test_id):
    """`test_wrong_error__name` and `test_case[wrong-error.name]` both expect a `wrong-error`."""
    return re.search(r"(?:::test_|::documented\.|\[)([\w-]+?)(?:__|\.)", test_id)[1].replace("_", "-")


def assert_judged_as_labelled(child):
    found = child.kinds()
    assert found
    assert found == {test: ({label(test)} - {"clean", *WARNINGS}) | ALSO.get(test, set()) for test in found}
    warned = child.kinds("warning")
    assert [test for test in found if label(test) in WARNINGS - warned[test]] == []


@pytest.mark.parametrize("file", sorted(path.name for path in CASES.glob("test_*.py")))
def test_each_swept_case_is_judged_as_labelled(file, device):
    child = run_pytest(CASES, device, file, "--faultcuda-sweep", f"--faultcuda-timeout={3 if device == 'gpu' else 1}")
    assert [test["id"] for test in child.report["tests"] if test["outcome"] != "passed" or not test["trials"]] == []
    assert_judged_as_labelled(child)
    assert [each["message"] for each in child.report["findings"] if not each["evidence"]] == []


def test_what_cannot_be_told_from_correct_code_is_a_warning(device):
    child = run_pytest(CASES, device, "test_handlers.py", "--faultcuda-sweep", "-k", "wrong_result_that_is_logged")
    found = {(each["kind"], each["severity"], each["evidence"]) for each in child.report["findings"]}
    assert ("swallowed", "warning", "all that told of the error was 'the round trip failed'") in found
    assert child.status == 0


@pytest.mark.sim
@pytest.mark.slow
def test_a_context_that_one_trial_leaves_in_a_worker_hides_no_bug_from_the_next(tmp_path):
    """A thread makes the simulator's trials run as a GPU's do."""
    (tmp_path / "test_driver_api.py").write_text(WITH_A_THREAD + (CASES / "test_driver_api.py").read_text())
    shutil.copy(CASES / "conftest.py", tmp_path)
    child = run_pytest(tmp_path, "sim", "--faultcuda-sweep", "-k", "context")
    assert "ran in another pytest process" in child.stdout
    assert_judged_as_labelled(child)


def test_doctests_are_swept_too(device):
    child = run_pytest(CASES, device, "--doctest-modules", "documented.py", "--faultcuda-sweep")
    assert_judged_as_labelled(child)
    assert "swallowed: " in replay(CASES, device, child.test("wrong_output")["findings"][0]).stdout


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(path.name for path in CASES.glob("marked_*.py")))
def test_each_marked_case_is_judged_as_labelled(file, device):
    child = run_pytest(
        CASES, device, file, "-rfs", "-W", "error", f"--faultcuda-timeout={20 if device == 'gpu' else 4}"
    )
    assert_judged_as_labelled(child)
    assert [test for test, kinds in child.kinds("warning").items() if kinds - {"leak"} and "clean" in test] == []
    failed = set(re.findall(r"^FAILED (\S+)", child.stdout, re.MULTILINE))
    assert failed == {test for test, kinds in child.kinds().items() if kinds}
