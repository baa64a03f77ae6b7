"""A tiny project in a temporary folder, which pytest and the command line are run on from the outside."""

import pytest
from children import run_faultcuda, run_pytest, write_modules

IMPORTS = "import os, shutil, sys, time\nimport pytest\nfrom status import *\n"
STATUS = """
from cuda.bindings import driver as cu, runtime as rt

class CudaError(Exception):
    pass

def check(result):
    if result[0]:
        raise CudaError(result[0].name)
    return result[1] if len(result) > 1 else None

def use_cuda():
    rt.cudaFree(check(rt.cudaMalloc(64)))
"""


class Project:
    def __init__(self, root, device):
        self.root, self.device = root, device
        root.mkdir(exist_ok=True)
        (root / "pytest.ini").write_text("[pytest]\n")
        (root / "status.py").write_text(STATUS)

    def write(self, **modules):
        write_modules(self.root, IMPORTS, **modules)
        return self

    def pytest(self, *arguments, **variables):
        return run_pytest(self.root, self.device, *arguments, PYTHONDONTWRITEBYTECODE="1", **variables)

    def sweep(self, *arguments, **variables):
        return self.pytest("--faultcuda-sweep", *arguments, **variables)

    def faultcuda(self, *arguments, **variables):
        return run_faultcuda(self.root, self.device, *arguments, PYTHONDONTWRITEBYTECODE="1", **variables)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory, device):
    return lambda: Project(tmp_path_factory.mktemp("project"), device)


@pytest.fixture
def project(new_project):
    return new_project()
