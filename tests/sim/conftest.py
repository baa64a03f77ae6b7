import pytest

from faultcuda import _sim
from faultcuda._sim.model.machine import Machine


@pytest.fixture(autouse=True)
def _own_simulator():
    """Each test here has a fresh simulator, and the rest of the suite gets its own back."""
    shared = Machine.current
    _sim.start()
    yield
    Machine.current = shared
