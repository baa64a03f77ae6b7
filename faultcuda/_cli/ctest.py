"""What CMake's `faultcuda_discover_sweeps` runs: `faultcuda ctest-list` and `faultcuda ctest-sweep`."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from zlib import crc32

from faultcuda._errors import UsageError
from faultcuda._options import Options
from faultcuda._runners.command import list_tests
from faultcuda._runners.setup import prepare

from .commands import run_command

ReadSweep = Callable[[list[str]], tuple[list[str], Options]]
"""Reads the arguments of `faultcuda sweep` into its command and its options."""

_SKIPPED = 77
_LONGEST_FILE_NAME = 180


def sweep(argv: list[str], read: ReadSweep) -> int:
    """Sweep one test of many, so that having nothing to try is a skip and no failure."""
    return run_command(*read(argv), skip_status=_SKIPPED)


def write_tests(argv: list[str], read: ReadSweep) -> int:
    """Write a CTest script with one sweep for each test of a program."""
    parser = argparse.ArgumentParser(prog="faultcuda ctest-list")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--option", action="append", default=[])
    parser.add_argument("--property", action="append", default=[])
    parser.add_argument("command", nargs="+")
    given = parser.parse_args(argv)
    properties = ["WORKING_DIRECTORY", os.getcwd(), "LABELS", "faultcuda", "SKIP_RETURN_CODE", str(_SKIPPED)]
    command, options = read([*given.option, "--", *given.command])
    if not os.path.exists(command[0]):
        raise UsageError(f"{command[0]} does not exist. Build it first.")
    setup = prepare(replace(options, report=(), log=None, baseline=None, write_baseline=False), Path.cwd())
    tests = {given.prefix + (test.name if test.listed else "all"): test for test in list_tests(command, setup)}
    script = ""
    for name, test in tests.items():
        flags = [each.replace("{test}", _as_file_name(name)) for each in given.option]
        script += _call("add_test", name, sys.argv[0], "ctest-sweep", *flags, "--", *test.command)
        script += _call("set_tests_properties", name, "PROPERTIES", *properties, *given.property)
    partial = given.output.with_name(f"{given.output.name}.{os.getpid()}")
    partial.write_bytes(os.fsencode(script))
    partial.replace(given.output)  # Another CTest may be reading it.
    return 0


def _as_file_name(name: str) -> str:
    safe = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:_LONGEST_FILE_NAME]
    return safe if safe == name else f"{safe}-{crc32(os.fsencode(name)):08x}"


def _call(command: str, *arguments: str) -> str:
    return f"{command}({' '.join(map(_bracketed, arguments))})\n"


def _bracketed(text: str) -> str:
    """Quote a text so that CMake reads nothing into it."""
    signs = "=" * (1 + max(map(len, re.findall("=+", text)), default=0))
    return f"[{signs}[{text}]{signs}]"
