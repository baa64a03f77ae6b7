"""What a trial of a small PyTorch training step costs on a GPU: bench_workers.py [JOBS ...]

The peer is a pytest process that runs the test once. One figure is all that the sweep adds to that. The other leaves
out the runs without faults that come first, and still has the workers that replace those which a trial has ended.
"""

import sys
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_frameworks import TEST
from common import count_trials, run_pytest

from faultcuda._runners.devices import choose_device


def seconds_of_trials(log):
    """From the end of the last run without faults to that of the last trial."""
    runs = [line for line in log.splitlines() if " fired: Request(" in line]
    first = next(index for index, line in enumerate(runs) if "faults=()" not in line)
    began, ended = (datetime.fromisoformat(line.partition(" [")[0]) for line in (runs[first - 1], runs[-1]))
    return (ended - began).total_seconds()


def measure(folder, jobs, process):
    log = Path(folder, "log")
    log.unlink(missing_ok=True)  # A sweep appends to it.
    options = "--faultcuda-device=gpu", "--faultcuda-sweep", f"--faultcuda-jobs={jobs}", f"--faultcuda-log={log}"
    sweep, _, report = run_pytest(folder, *options)
    trials = count_trials(report)
    print(f"jobs={jobs}: {trials} trials, and {sweep:.1f} s in all")
    for name, seconds in ("with the set-up", sweep - process), ("without", seconds_of_trials(log.read_text())):
        print(f"  a trial, {name}: {seconds / trials:.3f} s, {process * trials / seconds:.0f} times faster")


def main(*jobs):
    with TemporaryDirectory() as folder:
        Path(folder, "test_step.py").write_text(TEST)
        process = min(run_pytest(folder, "--faultcuda-device=gpu").seconds for _ in range(2))
        print(f"a pytest process: {process:.1f} s")
        for each in jobs or (1, 8):
            measure(folder, each, process)


if __name__ == "__main__":
    has_both = find_spec("torch") and choose_device("auto") == "gpu"
    main(*sys.argv[1:]) if has_both else print("It needs PyTorch and a GPU.")
