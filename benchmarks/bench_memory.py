"""What pytest's process gains in memory over a sweep of many tests, against their plain run.

Usage: bench_memory.py [TESTS]. Each test plans seven trials and runs one, which leaves the same records as seven.
"""

import sys
import tempfile
from pathlib import Path

from common import run_pytest

COUNT = int(sys.argv[1]) if sys.argv[1:] else 2000
SUITE = f"""
import os
import numpy as np
import pytest
from faultcuda.raii import DeviceBuffer

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

@pytest.fixture(scope="module", autouse=True)
def census(request):
    seen = []
    class Census:
        def pytest_runtest_logfinish(self):
            seen[1:] = [resident()]
    request.config.pluginmanager.register(Census())
    yield
    print("\\ngained", seen[-1] - seen[0])

@pytest.mark.parametrize("repeat", range({COUNT}))
def test_small(repeat):
    with DeviceBuffer.from_array(np.arange(32)) as buffer:
        assert buffer.download()[-1] == 31
"""


def gained(folder, *options):
    output = run_pytest(folder, "-s", "--faultcuda-device=sim", *options).stdout
    return int(output.partition("gained")[2].split()[0])


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_it.py").write_text(SUITE)
    plain, swept = gained(folder), gained(folder, "--faultcuda-sweep", "--faultcuda-max-trials=1")
    print(f"{COUNT:,} tests: {swept >> 20} MiB with a sweep, {plain >> 20} MiB without: {swept / plain:.2f}x")
