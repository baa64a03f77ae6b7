"""The founding bugs are caught and their fixes pass."""

from pathlib import Path

import pytest
from children import run_pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_each_bug_is_caught_before_its_fix_and_not_after(device):
    child = run_pytest(EXAMPLES, device, "founding_bugs")
    assert child.flawed() == {
        "test_late_destructor_is_quiet[before]": {"destructor-raised"},
        "test_rejected_launch_is_reported[before]": {"swallowed"},
        "test_rejected_launch_frees_its_temporaries[before]": {"leak"},
        "test_singular_matrix_frees_the_solver[before]": {"leak"},
    }
    assert "4 failed, 4 passed" in child.stdout
    assert "CudartUnloading" in child.test("quiet[before]")["findings"][0]["message"]
    assert {each["site"] for each in child.test("temporaries[before]")["findings"]} == {"founding_bugs/before.py:54"}
    leaked = [each["message"].partition(",")[0] for each in child.test("solver[before]")["findings"]]
    assert len(leaked) == 2
    assert "a cuSOLVER handle" in leaked
