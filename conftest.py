"""Tests are written once for both devices: with the plugin on, plain cuda-python reaches whichever there is."""

import signal
import sys
from pathlib import Path

import pytest

pytest_plugins = ["faultcuda", "pytester"]
sys.path.append(str(Path(__file__).parent / "tests" / "support"))
# A shell's background job ignores Ctrl-C, and so would the children that some tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def device():
    from faultcuda._intercept.python import installed

    return installed().device.name


@pytest.fixture
def pytester(pytester, monkeypatch, device):
    """A child process takes this one's device, and loads only the plugins that it is given."""
    monkeypatch.setenv("FAULTCUDA_DEVICE", device)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return pytester


def pytest_runtest_setup(item):
    from faultcuda._intercept.python import installed

    for needed in "gpu", "sim":
        if item.get_closest_marker(needed) and installed().device.name != needed:
            pytest.skip(f"needs the device {needed}")
