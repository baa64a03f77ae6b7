"""The real shim over a fake driver, in child processes: a process can have only one libcuda.so.1."""

import os
import subprocess
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest
from building import build_fake_driver
from children import run_python

from faultcuda._faults import parse_spec
from faultcuda._intercept import native as native_shim
from faultcuda._records import Run

HERE = Path(__file__).parent


class Outcome(NamedTuple):
    statuses: list[int]
    run: Run
    code: int
    stderr: str


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile the fake driver and the scenarios into a new folder."""

    def build(*flags):
        folder = tmp_path_factory.mktemp("fake")
        build_fake_driver(folder, *flags)
        program = ["-g", HERE / "scenarios.cpp", "-pthread", "-L.", "-lcuda", "-ldl", "-Wl,-z,now", "-o", "scenarios"]
        subprocess.run(["c++", *flags, *program], cwd=folder, check=True)
        return folder

    return build


@pytest.fixture(scope="session")
def built(build):
    return build()


@pytest.fixture
def fake(built, monkeypatch):
    """From here on, child processes find the fake driver."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(built))
    return built


@pytest.fixture
def cc(fake, tmp_path):
    """Compile in the test's folder, against the fake driver."""

    def cc(*arguments, source=None):
        command = ["cc", *arguments, *(["-xc", "-"] if source else []), f"-L{fake}", "-lcuda"]
        subprocess.run(command, cwd=tmp_path, input=source, text=True, check=True)

    return cc


@pytest.fixture
def command(fake, tmp_path_factory):
    def command(arguments, *specs, whole_stacks=False, **options):
        folder = tmp_path_factory.mktemp("traces")
        faults = [fault for spec in specs for fault in parse_spec(spec).faults]
        variables = {**os.environ, **native_shim.environment(folder, faults, "gpu", whole_stacks)}
        done = subprocess.run(arguments, env=variables, capture_output=True, text=True, timeout=60, **options)
        return Outcome(list(map(int, done.stdout.split())), native_shim.read(folder), done.returncode, done.stderr)

    return command


@pytest.fixture
def scenario(command, fake):
    return lambda name, *specs, **options: command([fake / "scenarios", *name.split()], *specs, **options)


@pytest.fixture
def line_of():
    lines = (HERE / "scenarios.cpp").read_text().splitlines()
    return lambda comment: next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


@pytest.fixture
def python(fake, tmp_path):
    """Run a script that must succeed, and return what it printed."""

    def python(*parts):
        (script := tmp_path / "script.py").write_text("".join(map(dedent, parts)))
        return run_python(tmp_path, "gpu", script).clean_stdout()

    return python
