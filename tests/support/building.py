"""Compiling the programs of tests and benchmarks. A conftest.py imports the fixtures that its folder needs."""

import fcntl
import os
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

import pytest
from children import run_faultcuda

from faultcuda._catalog import bindings

TESTS = Path(__file__).parents[1]
PROGRAMS = TESTS / "cfront" / "programs"

try:
    PYPI_NVCC = next(str(each.locate()) for each in files("nvidia-cuda-nvcc") if each.name == "nvcc")
except PackageNotFoundError:
    PYPI_NVCC = None
NVCC = PYPI_NVCC or shutil.which("nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")


def needs_header(header, *flags):
    if subprocess.run(["c++", "-E", "-xc++", *flags, "-include", header, os.devnull], capture_output=True).returncode:
        pytest.skip(f"needs {header}")


def build_fake_driver(folder, *flags):
    linking = "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", "-o", "libcuda.so.1"
    subprocess.run(["cc", *flags, TESTS / "native" / "fake_driver.c", *linking], cwd=folder, check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")


class Toolkit:
    """nvcc, with a folder for what it builds."""

    def __init__(self, folder):
        self.folder = folder
        root = Path(NVCC).resolve().parents[1]
        self.include = root / "include"
        libraries = next(each for each in (root / "lib64", root / "lib") if each.exists())
        # PyPI's runtime has no unversioned name, and lies where nvcc does not look.
        self.variables = {"LIBRARY_PATH": f"{libraries}:{folder}", "LD_RUN_PATH": str(libraries), "CUDACXX": NVCC}
        with self.alone("links"):
            if not (folder / "libcudart.so").exists():
                (folder / "libcudart.so").symlink_to(libraries / "libcudart.so.13")

    def alone(self, name):
        lock = (self.folder / f"{name}.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def build(self, name, *arguments, runtime="shared"):
        """Only the first of xdist's workers to ask for it compiles it. A relative path starts at PROGRAMS."""
        target = self.folder / name
        with self.alone(name):
            if not target.exists():
                command = [NVCC, "-cudart", runtime, *arguments, "-o", target]
                subprocess.run(command, cwd=PROGRAMS, env=os.environ | self.variables, check=True)
        return target


@pytest.fixture(scope="session")
def toolkit(tmp_path_factory):
    if not NVCC or bindings.major_version() < 13:
        pytest.skip("needs nvcc and cuda-bindings 13")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs"
    folder.mkdir(exist_ok=True)
    return Toolkit(folder)


@pytest.fixture
def cli(tmp_path, device):
    def cli(verb, *command, options=(), on=device, **variables):
        return run_faultcuda(tmp_path, on, verb, *options, "--", *command, **variables)

    return cli
