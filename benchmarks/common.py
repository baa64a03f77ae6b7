"""What the benchmarks share: how they start pytest and count its trials, and how the tests compile."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from building import NVCC, build_fake_driver

__all__ = ["NVCC", "build_fake_driver", "count_trials", "run_pytest"]


class Run(NamedTuple):
    seconds: float
    stdout: str
    report: dict


def run_pytest(folder, *arguments, check=True, **variables):
    # Other plugins, and compiling, would pad the plain run that a sweep is compared with.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-m", "pytest", "-p", "faultcuda", "-q", f"--faultcuda-report={report}", *arguments]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=check)
        return Run(time.perf_counter() - started, done.stdout, json.loads(report.read_text()))


def count_trials(report):
    return sum(test["trials"] for test in report["tests"])
