"""What a trial of a small PyTorch training step costs on a GPU: bench_workers.py [JOBS ...]

It is all that the sweep adds to a pytest process that runs the test once, which is the peer, divided by its trials.
"""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_frameworks import TEST, timed

from faultcuda._runners.devices import choose_device


def main(*jobs):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling would pad the pytest process.
    with TemporaryDirectory() as folder:
        Path(folder, "test_step.py").write_text(TEST)
        process = min(timed(folder, "gpu") for _ in range(2))
        print(f"a pytest process: {process:.1f} s")
        for each in jobs or (1, 8):
            sweep = timed(folder, "gpu", "--faultcuda-sweep", f"--faultcuda-jobs={each}", "--faultcuda-report=r.json")
            trials = json.loads(Path(folder, "r.json").read_text())["tests"][0]["trials"]
            trial = (sweep - process) / trials
            print(
                f"jobs={each}: {trials} trials in {sweep:.1f} s, {trial:.3f} s each: {process / trial:.0f} times faster"
            )


if __name__ == "__main__":
    main(*sys.argv[1:]) if find_spec("torch") and choose_device("auto") == "gpu" else print(
        "It needs PyTorch and a GPU."
    )
