"""Telling csrc/suite_programs.c where a test framework's functions are, and reading what csrc/rounds.c wrote."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .stacks import is_nvidia_library, is_system_library

VARIABLE = "FAULTCUDA_TEST_PROGRAM"
_READS_LAST_ERROR = rb"cudaGetLastError"


class Role(StrEnum):
    RUNS_TESTS = "R"
    """An `int` method with no arguments that runs the selected tests, and can be called again."""
    ENDS_TEST = "E"
    """A virtual method that is called once as each test ends."""
    TABLE = "T"
    """A virtual table that holds such a method."""
    READS_LAST_ERROR = "L"


class Boundary(NamedTuple):
    """The start of the first round, or the end of any."""

    nanoseconds: int
    status: int
    stdout_bytes: int
    stderr_bytes: int


def describe_program(binaries: Sequence[str], symbols: dict[Role, bytes]) -> bytes:
    """Return the file for `VARIABLE`. Each role is given a pattern for the mangled names that have it."""
    if Role.RUNS_TESTS in symbols:
        symbols = {**symbols, Role.READS_LAST_ERROR: _READS_LAST_ERROR}
    return b"".join(
        b"%s %d %d %s\n" % (role.encode(), address, size, os.fsencode(path))
        for role, pattern in symbols.items()
        for path in binaries
        for address, size in _find(path, pattern)
    )


@cache
def binaries_of(program: str, library_path: str) -> list[str]:
    """Return the program and the libraries that it links, but for the system's and NVIDIA's. CUDA's runtime stays."""
    libraries: list[bytes] = []
    with suppress(OSError):
        variables = {**os.environ, "LD_LIBRARY_PATH": library_path, "LD_PRELOAD": ""}
        listing = subprocess.run(["ldd", program], capture_output=True, env=variables)
        libraries = re.findall(rb"(?:=> |\t)(/.*) \(0x", listing.stdout)
    paths = (os.path.realpath(os.fsdecode(each)) for each in libraries)
    others = (
        path for path in paths if "/libcudart." in path or not (is_system_library(path) or is_nvidia_library(path))
    )
    return [os.path.realpath(program), *others]


def read_boundaries(folder: Path) -> list[Boundary]:
    path = folder / "rounds"
    return [Boundary(*map(int, line.split())) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


@cache
def _find(path: str, pattern: bytes) -> list[tuple[int, int]]:
    from .elf import Binary

    try:
        return Binary(path).symbols_named(pattern)
    except (OSError, ValueError):
        return []
