"""Sweeps the model-labelled cases of suite/, and compares each verdict with the label in the case's name."""

import re
from pathlib import Path

import pytest
from child_sweep import report_of, verdicts

SUITE = Path(__file__).parent / "suite"


def label(test_id):
    """`test_wrong_error__name` and `test_case[wrong-error.name]` both expect a `wrong-error`."""
    return re.search(r"(?:::test_|\[)([\w-]+?)(?:__|\.)", test_id)[1].replace("_", "-")


@pytest.mark.parametrize("file", sorted(path.name for path in SUITE.glob("test_*.py")))
def test_each_case_is_judged_as_labelled(file, device):
    report = report_of(SUITE, device, file, "--faultcuda-sweep", "--faultcuda-timeout=3")
    assert report["tests"]
    assert [test["id"] for test in report["tests"] if test["outcome"] != "passed" or not test["trials"]] == []
    found = verdicts(report)
    assert found == {test: {label(test)} - {"clean"} for test in found}
