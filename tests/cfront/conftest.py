"""Real programs, built once with nvcc, and run by the real command line."""

import fcntl
import os
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

import pytest
from children import run_faultcuda

from faultcuda._catalog import bindings

PROGRAMS = Path(__file__).with_name("programs")


class Toolkit:
    """nvcc from PyPI, or else the one on the PATH."""

    def __init__(self, nvcc, folder):
        self.nvcc, self.folder = nvcc, folder
        root = Path(nvcc).resolve().parents[1]
        self.include = root / "include"
        libraries = next(each for each in (root / "lib64", root / "lib") if each.exists())
        # PyPI's runtime has no unversioned name, and lies where nvcc does not look.
        self.variables = {"LIBRARY_PATH": f"{libraries}:{folder}", "LD_RUN_PATH": str(libraries), "CUDACXX": nvcc}
        with self.alone("links"):
            if not (folder / "libcudart.so").exists():
                (folder / "libcudart.so").symlink_to(libraries / "libcudart.so.13")

    def alone(self, name):
        lock = (self.folder / f"{name}.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def build(self, name, *arguments, runtime="shared"):
        """Only the first of xdist's workers to ask for it compiles it."""
        target = self.folder / name
        with self.alone(name):
            if not target.exists():
                command = [self.nvcc, "-cudart", runtime, *arguments, "-o", target]
                subprocess.run(command, cwd=PROGRAMS, env=os.environ | self.variables, check=True)
        return target


@pytest.fixture(scope="session")
def toolkit(tmp_path_factory):
    try:
        nvcc = next(str(each.locate()) for each in files("nvidia-cuda-nvcc") if each.name == "nvcc")
    except PackageNotFoundError:
        nvcc = shutil.which("nvcc")
    if not nvcc or bindings.modules()[1].CUDA_VERSION < 13000:
        pytest.skip("needs nvcc and cuda-bindings 13")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs"
    folder.mkdir(exist_ok=True)
    return Toolkit(nvcc, folder)


@pytest.fixture
def cli(tmp_path, device):
    def cli(verb, *command, options=(), on=device, **variables):
        return run_faultcuda(tmp_path, on, verb, *options, "--", *command, **variables)

    return cli


@pytest.fixture(scope="session")
def scenarios(toolkit):
    return toolkit.build("scenarios", "-g", "scenarios.cu")


@pytest.fixture(scope="session")
def library(toolkit):
    return toolkit.build("square.so", "-g", "-shared", "-Xcompiler=-fPIC", "-rdc=true", "library.cu", "library_unit.cu")
