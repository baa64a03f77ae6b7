"""The catalog's driver calls for each function of the runtime, against those that CUDA 13.0 made on an H100."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from building import Toolkit, needs_nvcc

from faultcuda._catalog import describe, driver_calls

HERE = Path(__file__).parent
RECORDING = json.loads((HERE / "driver_calls.json").read_text())
# The runtime answers these from what it learnt as it started.
NO_DRIVER_CALL = {"cudaGetDeviceCount", "cudaGetDeviceProperties"}


def test_a_runtime_name_selects_each_driver_call_that_does_its_work():
    unselected = {}
    for name, seen in RECORDING.items():
        if name.startswith("cuda") and name not in NO_DRIVER_CALL:
            selected = set(driver_calls(name))
            assert selected & set(seen), name
            unselected[name] = {each for each in seen if describe(each).family == describe(name).family} - selected
    assert len(unselected) > 100
    assert {name: calls for name, calls in unselected.items() if calls} == {}


def test_the_recording_has_none_of_the_runtime_s_own_queries():
    assert RECORDING["start-up"] == ["cuDeviceGetCount", "cuDevicePrimaryCtxRetain", "cuInit", "cuMemFree"]
    assert RECORDING["first launch"] == ["cuLaunchKernel", "cuLibraryLoadData"]


@pytest.mark.gpu
@needs_nvcc
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_the_recording_is_what_a_gpu_gives(runtime, tmp_path):
    variables = os.environ | Toolkit(tmp_path).variables
    printed = subprocess.check_output([sys.executable, HERE / "driver_calls", runtime], env=variables)
    assert json.loads(printed) == RECORDING
