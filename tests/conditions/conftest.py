"""Programs in both languages, each with a bug and a correct look-alike."""

import os
import shutil
from pathlib import Path

import pytest
from building import cli, toolkit  # noqa: F401

from faultcuda._intercept.native import library
from faultcuda._options import Options
from faultcuda._runners.command import simulator


@pytest.fixture(scope="session")
def programs():
    return Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, programs):
    """A copy of the Python programs, outside the reach of this project's pytest settings."""
    folder = tmp_path_factory.mktemp("conditions")
    for path in programs.glob("*.py"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="session")
def build_host_code(toolkit, programs):  # noqa: F811
    """A file with no kernel compiles much faster as C++."""

    def build(name, source):
        kind = ["-shared", "-Xcompiler=-fPIC"] if name.endswith(".so") else []
        return toolkit.build(name, "-g", "-x=c++", "--pre-include=cuda_runtime_api.h", *kind, programs / source)

    return build


@pytest.fixture(scope="session")
def blamed(programs):
    def blamed(finding):
        """Return the comments that end the lines of a finding's cause."""
        places = (each["site"].rpartition(":") for each in finding["cause"] if each["site"])
        lines = ((programs / Path(path).name).read_text().splitlines()[int(line) - 1] for path, _, line in places)
        return {line.split()[-1] for line in lines if "  # " in line or "  // " in line}

    return blamed


@pytest.fixture(
    params=[pytest.param("real", marks=pytest.mark.gpu), pytest.param("disguised", marks=pytest.mark.sim)],
)
def gpu(request, tmp_path_factory):
    """The variables under which a child process finds a GPU. With none, the simulator passes for NVIDIA's libraries."""
    if request.param == "real":
        return {}
    folder = tmp_path_factory.mktemp("driver")
    (folder / library.NAME).symlink_to(library.BRIDGE)
    (folder / library.RUNTIME).symlink_to(library.RUNTIME_STAND_IN)
    (folder / library.STAND_IN.name).symlink_to(library.STAND_IN)
    variables = simulator.environment(folder, Options(), ())
    return variables | {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
