"""The `faultcuda` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from faultcuda._compat.collector import collector_paused
from faultcuda._errors import FaultcudaError, UsageError, nearest, require_linux
from faultcuda._options import GATE_OPTIONS, OPTIONS, Options, read_options

_COMMANDS = {
    "run": "run a command once, with the faults given",
    "sweep": "run a command once for each CUDA call that it makes, with that call failing",
    "merge": "judge the JSON reports of a run's shards together, as if one run had made them",
    "doctor": "say what works on this machine, and the cure for what does not",
}
_FOR_CMAKE = ("ctest-list", "ctest-sweep")
_FOLDERS = {"include": "faultcuda.hpp", "cmake": "the package for CMake's find_package"}


class _PrintFolder(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(Path(__file__).parents[1] / self.const)
        parser.exit()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except FaultcudaError as error:
        print(f"faultcuda: {error}", file=sys.stderr)
        return 2


def _dispatch(argv: list[str]) -> int:
    verb = argv[0] if argv else "-"
    if verb in _FOR_CMAKE:
        from . import ctest

        return (ctest.write_tests if verb == "ctest-list" else ctest.sweep)(argv[1:], _read_sweep)
    if not verb.startswith("-") and verb not in _COMMANDS:
        raise UsageError(f"{verb!r} is not a command. {nearest(verb, _COMMANDS)}")
    parsed = _parse(argv)
    if parsed.verb == "doctor":
        from .doctor import doctor

        return doctor()
    if parsed.verb == "merge":
        from .merge import merge

        return merge(parsed.files, read_options(vars(parsed), "--"))
    command, options = _read_command(parsed)
    with collector_paused():
        from .commands import run_command

    return run_command(command, options)


def _parse(argv: list[str]) -> argparse.Namespace:
    parsed, unknown = _parser().parse_known_args(argv)
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise UsageError(f"{flag} is not an option. {nearest(flag, (f'--{option.flag}' for option in OPTIONS))}")
    return parsed


def _read_command(parsed: argparse.Namespace) -> tuple[list[str], Options]:
    command = parsed.command[1:] if parsed.command[:1] == ["--"] else parsed.command
    if not command:
        raise UsageError(
            f"there is no command to {parsed.verb}. Give it last: faultcuda {parsed.verb} -- python app.py"
        )
    require_linux()
    return command, read_options(vars(parsed) | ({"sweep": True} if parsed.verb == "sweep" else {}), "--")


def _read_sweep(arguments: list[str]) -> tuple[list[str], Options]:
    return _read_command(_parse(["sweep", *arguments]))


def _parser() -> _Parser:
    from importlib.metadata import version

    parser = _Parser(prog="faultcuda", description="Fault injection for CUDA code.")
    parser.add_argument("--version", action="version", version=f"faultcuda {version('faultcuda')}")
    for name, content in _FOLDERS.items():
        parser.add_argument(
            f"--{name}-dir", action=_PrintFolder, nargs=0, const=name, help=f"print the folder of {content}"
        )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="|".join(_COMMANDS))
    for name, summary in _COMMANDS.items():
        verb = verbs.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if name == "merge":
            for option in (each for each in OPTIONS if each.name in GATE_OPTIONS):
                verb.add_argument(f"--{option.flag}", **option.argparse)
            verb.add_argument("files", nargs="+", metavar="REPORT")
        elif name != "doctor":
            for option in OPTIONS:
                verb.add_argument(f"--{option.flag}", **option.argparse)
            verb.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    return parser
