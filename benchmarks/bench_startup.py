"""What the plugin adds to pytest's start while it is installed but unused, and once it is on."""

import os
import resource
import subprocess
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path
from statistics import median

ROUNDS = 60
OTHERS = [f"-pno:{name}" for name in entry_points(group="pytest11").names - {"faultcuda"}]
STARTS = {"without it": ["-pno:faultcuda"], "installed, unused": [], "on": ["-pfaultcuda"]}


def cpu_seconds(folder, arguments):
    environment = os.environ | {"FAULTCUDA_DEVICE": "sim"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "pytest", "-q", *OTHERS, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_nothing.py").write_text("def test_nothing(): ...\n")
    rounds = [[cpu_seconds(folder, arguments) for arguments in STARTS.values()] for _ in range(ROUNDS)]
# The machine's speed drifts, so each start is compared with its neighbour.
usual = median(each[0] for each in rounds)
for index, name in enumerate(STARTS):
    added = median(each[index] - each[0] for each in rounds)
    print(f"pytest, {name:<18} {1e3 * (usual + added):6.1f} ms  {1e3 * added:+6.1f} ms  {1 + added / usual:.2f}x")
