"""Runs pytest with faultcuda in a child process, and reads its JSON report."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def report_of(folder, device, *arguments, **environment):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        options = ["-q", "--tb=no", "-p", "no:cacheprovider", f"--faultcuda-device={device}"]
        run = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p", "faultcuda", *options, f"--faultcuda-report={path}", *arguments],
            cwd=folder,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment,
            capture_output=True,
            text=True,
        )
        assert path.exists(), run.stdout + run.stderr
        return json.loads(path.read_text())


def verdicts(report):
    """The kinds of each test's error findings."""
    kinds = {test["id"]: set() for test in report["tests"]}
    for finding in report["findings"]:
        if finding["severity"] == "error":
            kinds[finding["test"]].add(finding["kind"])
    return kinds
