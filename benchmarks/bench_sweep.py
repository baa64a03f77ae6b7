"""A sweep's trial against a pytest process, on a GPU if there is one. Then how a sweep grows with the calls."""

import tempfile
from pathlib import Path
from statistics import median

from common import run_pytest

TWO_SITES = """
        event = check(runtime.cudaEventCreate())
        runtime.cudaEventDestroy(event)"""
SUITE = f"""
import tracemalloc
import numpy as np
import pytest
from faultcuda.raii import DeviceBuffer
from cuda.bindings import runtime

@pytest.mark.parametrize("repeat", range(15))
def test_small(repeat):
    with DeviceBuffer.from_array(np.arange(32)) as buffer:
        assert buffer.download()[-1] == 31

def check(result):
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]

@pytest.mark.parametrize("calls", [10_000, 100_000])
def test_many(calls):
    for _ in range(calls // 20):{TWO_SITES * 10}

def test_trace(faultcuda):
    test_many(20)
    tracemalloc.start()
    test_many(100_000)
    print("bytes", tracemalloc.get_traced_memory()[0] / 100_000)
"""
# It times each test from inside, so that the start of pytest and of a worker is left out.
CONFTEST = """
import time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    started = time.perf_counter()
    yield
    print("\\nseconds", time.perf_counter() - started)
    return True
"""


def run(folder, *arguments):
    """The process's seconds, what its tests printed under each word, and its report."""
    seconds, output, report = run_pytest(folder, "-s", *arguments)
    printed = {"seconds": [], "bytes": []}
    for word, *rest in filter(None, map(str.split, output.splitlines())):
        if word in printed:
            printed[word].append(float(rest[0]))
    return seconds, printed, report


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "test_it.py").write_text(SUITE)
    (folder / "conftest.py").write_text(CONFTEST)

    # Each test also has its runs without faults, so a trial is what one more of them adds.
    processes, trials = [], []
    for _ in range(3):
        processes += [run(folder, "test_it.py::test_small[0]")[0] for _ in range(2)]
        _, cut, _ = run(folder, "--faultcuda-sweep", "--faultcuda-max-trials=1", "-k", "small")
        _, whole, report = run(folder, "--faultcuda-sweep", "-k", "small")
        trials.append((median(whole["seconds"]) - median(cut["seconds"])) / (report["tests"][0]["trials"] - 1))
    process, trial = median(processes), median(trials)
    print(f"device {report['device']}")
    print(f"a pytest process {1e3 * process:.0f} ms, a trial {1e3 * trial:.1f} ms: {process / trial:.0f}x")

    _, printed, report = run(folder, "--faultcuda-sweep", "--faultcuda-device=sim", "-k", "small and 14 or many")
    few, many = printed["seconds"][1:]
    trials = max(test["trials"] for test in report["tests"])
    print(f"20 sites, {trials} trials: 10,000 calls {few:.1f} s, 100,000 calls {many:.1f} s: {many / few:.1f}x")
    print(f"the trace: {run(folder, '-k', 'trace')[1]['bytes'][0]:.0f} bytes a call")
