"""10,000 trials in one pytest process: what has it gained in memory, descriptors, children and temporary files?"""

import os
import tempfile
from pathlib import Path

from common import run_pytest

SUITE = """
import glob, os, tempfile
import pytest
from cuda.bindings import runtime
from faultcuda.raii import check

@pytest.fixture(scope="module", autouse=True)
def census(request):
    seen = []
    class Census:
        def pytest_runtest_logfinish(self):
            pages = int(open("/proc/self/statm").read().split()[1])
            children = [pid for path in glob.glob("/proc/self/task/*/children") for pid in open(path).read().split()]
            files = glob.glob(tempfile.gettempdir() + "/**", recursive=True)
            descriptors = os.listdir("/proc/self/fd")
            seen.append((pages * os.sysconf("SC_PAGESIZE") >> 10, len(descriptors), len(children), len(files)))
    request.config.pluginmanager.register(Census())
    yield
    for name, first, last in zip(["KiB resident", "descriptors", "children", "temporary files"], seen[0], seen[-1]):
        print(f"\\n{name}: {first:,} after the first test, {last:,} before the last", end="")

@pytest.mark.parametrize("repeat", range(40))
def test_it(repeat, tmp_path):
    (tmp_path / "file").touch()
    for _ in range(250):
        check(runtime.cudaDeviceSynchronize())
"""

with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
    Path(folder, "test_it.py").write_text(SUITE)
    sweep = ["--faultcuda-sweep", "--faultcuda-device=sim", "--faultcuda-depth=full", "--faultcuda-max-trials=250"]
    output = run_pytest(folder, "-s", f"--basetemp={folder}/tmp", *sweep, TMPDIR=scratch).stdout
    print(*(line for line in output.splitlines() if " the first test" in line or " trials on " in line), sep="\n")
    print(f"temporary files left at the end: {len(os.listdir(scratch))}")
