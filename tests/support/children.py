"""Running pytest and the command line in child processes, and reading their JSON reports."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from textwrap import dedent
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

    def only_kinds(self):
        """The kinds of the errors of the only test."""
        [kinds] = self.kinds().values()
        return kinds

    def flawed(self):
        """The kinds of errors of the tests that have any, by the part of their ids after the file or program."""
        found = [(test.partition("::")[2], kinds) for test, kinds in self.kinds().items() if kinds]
        assert len(dict(found)) == len(found), found
        return dict(found)

    def clean_stdout(self):
        assert (self.status, self.stderr) == (0, ""), self.stderr
        return self.stdout

    def test(self, name):
        assert self.report, self.stdout + self.stderr
        [test] = [each for each in self.report["tests"] if each["id"].endswith(name)]
        return test | {"findings": findings(self, test=test["id"])}


def findings(holder, **fields):
    """Those findings of a child, a report or a test which have these fields."""
    listed = (holder.report if isinstance(holder, Child) else holder)["findings"]
    return [each for each in listed if all(each[name] == value for name, value in fields.items())]


def errors(holder, **fields):
    return findings(holder, severity="error", **fields)


# A GPU makes a context with one connection 2.5 times as fast. But streams then overlap less, which other tests need.
ONE_CONNECTION = tuple(f"tests/{folder}/" for folder in ("cfront", "cli", "libraries", "plugin", "trust"))


def environment(device, **variables):
    """A PYTHONPATH among the variables comes before the usual one."""
    paths = variables.pop("PYTHONPATH", None), str(CASES), os.environ.get("PYTHONPATH")
    if os.environ.get("PYTEST_CURRENT_TEST", "").startswith(ONE_CONNECTION):
        variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"} | variables
    return os.environ | {
        "FAULTCUDA_DEVICE": device,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p no:cacheprovider",
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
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


def run_python(folder, device, *arguments, **variables):
    return run(folder, device, lambda _: [sys.executable, *arguments], **variables)


def run_shell(folder, device, command, **variables):
    return run(folder, device, lambda _: ["sh", "-c", command], **variables)


def replay(folder, device, finding):
    """Run a finding's command in a shell, as it was printed."""
    return run_shell(folder, device, finding["replay"])


def write_modules(folder, header="", /, **modules):
    folder.mkdir(exist_ok=True)
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(header + dedent(text), encoding="utf-8")
    return folder


def git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
