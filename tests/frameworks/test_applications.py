"""Correct applications, in which a dependency aborts."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from children import findings, run_pytest

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")


# On a GPU each abort costs a new worker, so a sweep stops soon after its first.
@pytest.mark.parametrize("application", ["pinned_data_loader", "all_reduce"])
def test_it_passes_and_the_abort_is_a_warning_of_pytorch_s(device, application):
    options = "--faultcuda-sweep", "--faultcuda-max-trials=60", "--faultcuda-jobs=3", "-k", application
    child = run_pytest(Path(__file__).with_name("suites"), device, "applications_torch.py", *options)
    assert child.status == 0, child.stdout
    crashes = findings(child, kind="crash")
    assert {(each["severity"], each["owner"].split()[0]) for each in crashes} == {("warning", "torch")}, child.stdout
