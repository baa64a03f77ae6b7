"""A quick sweep of many small pytest tests, against their plain run and a default sweep, on the simulator."""

import resource
import tempfile
from pathlib import Path
from statistics import median

from common import count_trials, run_pytest

HEADER = """
import numpy as np
import pytest
from faultcuda.raii import DeviceBuffer, Stream

def round_trip(values):
    with DeviceBuffer.from_array(values) as buffer:
        return buffer.download()

def wait_for_a_stream():
    with Stream() as stream:
        stream.synchronize()
"""
# A third of the tests share one body, and each of the others has its own, as handwritten ones do.
PARAMETRIZED = """
@pytest.mark.parametrize("size", range(1, {count} + 1))
def test_sizes(size):
    assert round_trip(np.arange(size))[-1] == size - 1
"""
TWO_TESTS = """
def test_floats_{n}():
    assert round_trip(np.full(8, {n}.5))[0] == {n}.5

def test_stream_{n}():
    wait_for_a_stream()
    assert round_trip(np.full(8, {n}))[0] == {n}
"""
QUICK = ["--faultcuda-sweep", "--faultcuda-depth=quick"]


def run(folder, *arguments):
    """The seconds by the clock, those on all cores, and the report."""
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, _, report = run_pytest(folder, *arguments, FAULTCUDA_DEVICE="sim")
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, report


for count in 300, 3000:
    with tempfile.TemporaryDirectory() as name:
        folder, third = Path(name), count // 3
        tests = [PARAMETRIZED.format(count=third), *(TWO_TESTS.format(n=n) for n in range(third))]
        (folder / "test_it.py").write_text(HEADER + "".join(tests))
        run(folder)
        plain, quick = zip(*((run(folder), run(folder, *QUICK)) for _ in range(5 if count == 300 else 1)), strict=True)
        report = quick[0][2]
        print(f"{count} tests, {count_trials(report)} trials, {report['coverage']['covered']} sites covered")
        for index, label in enumerate(("clock", "CPU")):
            once, swept = (median(each[index] for each in runs) for runs in (plain, quick))
            print(f"  {label}: plain {once:.2f} s, quick {swept:.2f} s: {swept / once:.1f}x")
        if count == 300:
            seconds, used, whole = run(folder, "--faultcuda-sweep")
            trials, covered = count_trials(whole), whole["coverage"]["covered"]
            print(f"  by default: {trials} trials, {covered} sites covered, {seconds:.0f} s, CPU {used:.0f} s")
