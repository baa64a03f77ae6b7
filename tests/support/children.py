"""Running pytest and the command line in child processes, and reading their JSON reports."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CASES = Path(__file__).parents[1] / "cases" / "suite"
"""It holds gpulib.py, a small library with bugs and their fixes."""
WITH_A_THREAD = "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n"
"""In a module that is imported, it makes the simulator's trials run in a worker, as those of a GPU do."""


class Child(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict | None

    def kinds(self, severity="error"):
        """The kinds of each test's findings."""
        assert self.report, self.stdout + self.stderr
        kinds = {test["id"]: set() for test in self.report["tests"]}
        for finding in self.report["findings"]:
            if finding["severity"] == severity:
                kinds[finding["test"]].add(finding["kind"])
        return kinds

    def test(self, name):
        assert self.report, self.stdout + self.stderr
        [test] = [each for each in self.report["tests"] if each["id"].endswith(name)]
        return test | {"findings": [each for each in self.report["findings"] if each["test"] == test["id"]]}


# A GPU makes a context with one connection 2.5 times as fast. But streams then overlap less, which other tests need.
ONE_CONNECTION = tuple(f"tests/{folder}/" for folder in ("cfront", "cli", "libraries", "plugin", "trust"))


def environment(device, **variables):
    if os.environ.get("PYTEST_CURRENT_TEST", "").startswith(ONE_CONNECTION):
        variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"} | variables
    return os.environ | {
        "FAULTCUDA_DEVICE": device,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p no:cacheprovider",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(CASES), os.environ.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        **variables,
    }


def run(folder, device, command, **variables):
    """`command` is given the path for the report."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        env = environment(device, **variables)
        done = subprocess.run(command(path), cwd=folder, env=env, capture_output=True, text=True, timeout=400)
        report = json.loads(path.read_text()) if path.exists() else None
    return Child(done.returncode, done.stdout, done.stderr, report)


def run_pytest(folder, device, *arguments, **variables):
    start = [sys.executable, "-m", "pytest", "-p", "faultcuda"]
    return run(folder, device, lambda path: [*start, f"--faultcuda-report={path}", *arguments], **variables)


def run_faultcuda(folder, device, verb, *arguments, **variables):
    start = [sys.executable, "-m", "faultcuda", verb]
    return run(folder, device, lambda path: [*start, f"--report={path}", *arguments], **variables)


def replay(folder, device, finding):
    """Run a finding's command in a shell, as it was printed."""
    return run(folder, device, lambda _: ["sh", "-c", finding["replay"]])
