import pytest
from building import toolkit  # noqa: F401
from libraries import load, simulator


@pytest.fixture(autouse=True)
def _needs_the_libraries():
    if not (simulator() or load("cublas")):
        pytest.skip("needs NVIDIA's libraries, or the simulator")
