"""One library's tests, written for each C++ framework. A framework that is not installed is skipped.

Catch2 3 is also looked for under CATCH2_PREFIX, since a system has only one version.

A GPU starts only about four processes a second, whatever the cores. So a long sweep that is about the framework or
CTest, and not about CUDA, runs on the simulator on any machine.
"""

import os
from pathlib import Path

import pytest
from building import needs_header

import faultcuda

PROGRAMS = Path(__file__).with_name("programs")
# Each has a header to look for, its source, and further arguments for nvcc.
FRAMEWORKS = {
    "googletest": ("gtest/gtest.h", "googletest.cpp", "-lgtest", f"-I{Path(faultcuda.__file__).with_name('include')}"),
    "catch2-2": ("catch2/catch.hpp", "catch2.cpp", "-DVERSION=2"),
    "catch2-3": ("catch2/catch_test_macros.hpp", "catch2.cpp", "-DVERSION=3", "-lCatch2Main", "-lCatch2"),
    "doctest": ("doctest/doctest.h", "doctest.cpp"),
}


@pytest.fixture(scope="session")
def build_suite(toolkit):
    def build_suite(framework, runtime="static"):
        header, source, *arguments = FRAMEWORKS[framework]
        prefix = os.environ.get("CATCH2_PREFIX") if framework == "catch2-3" else None
        include = [f"-I{prefix}/include"] if prefix else []
        needs_header(header, *include)
        arguments += [*include, f"-L{prefix}/lib", f"-Xlinker=-rpath={prefix}/lib"] if prefix else []
        name = f"{framework}-{runtime}"
        return str(toolkit.build(name, "-g", "-std=c++17", PROGRAMS / source, *arguments, runtime=runtime))

    return build_suite


@pytest.fixture(scope="session")
def googletest(build_suite):
    return build_suite("googletest")
