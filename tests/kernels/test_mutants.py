"""The sweep catches each mutant of mutants.py, with the finding that its bug calls for.

A sample with each kind of bug runs by default. For all of them: MUTANTS=all pytest tests/kernels/test_mutants.py
"""

import os
from pathlib import Path

import pytest
from children import run_pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SAMPLE = ["gather:picked", "permute:unchecked", "solve:workspace", "Launch.submit", "GraphExec:checked", "_retire"]


def test_each_mutant_is_caught(device):
    everything = os.environ.get("MUTANTS") == "all"
    selection = [] if everything else ["-k", " or ".join(SAMPLE)]
    arguments = "-p", "mutants", HERE / "test_wrappers.py", "--faultcuda-sweep", *selection
    child = run_pytest(HERE.parents[1], device, *arguments, PYTHONPATH=str(HERE))
    found = child.kinds()
    assert {test["outcome"] for test in child.report["tests"]} == {"passed"}, "a mutant fails without faults"
    assert len(found) >= 34 if everything else len(found) == len(SAMPLE)
    assert [test for test, kinds in found.items() if not any(f"{kind}:" in test for kind in kinds)] == []
