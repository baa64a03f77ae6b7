from pathlib import Path
from runpy import run_path

import pytest
from libraries import load, simulator

toolkit = run_path(str(Path(__file__).parents[1] / "cfront" / "conftest.py"))["toolkit"]


@pytest.fixture(autouse=True)
def _needs_the_libraries():
    if not (simulator() or load("cublas")):
        pytest.skip("needs NVIDIA's libraries, or the simulator")
