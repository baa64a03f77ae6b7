"""Real programs, built once with nvcc, and run by the real command line."""

import pytest
from building import cli, toolkit  # noqa: F401


@pytest.fixture(scope="session")
def scenarios(toolkit):  # noqa: F811
    return toolkit.build("scenarios", "-g", "scenarios.cu")


@pytest.fixture(scope="session")
def library(toolkit):  # noqa: F811
    return toolkit.build("square.so", "-g", "-shared", "-Xcompiler=-fPIC", "-rdc=true", "library.cu", "library_unit.cu")
