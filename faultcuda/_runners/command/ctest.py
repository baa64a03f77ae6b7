"""The tests that a `ctest` command selects, as CTest itself lists them."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from faultcuda._errors import UsageError
from faultcuda._records import Outcome, Run

from .cases import CommandTest, Suite
from .invocation import Invocation
from .presets import preset_variables

_SECONDS_TO_LIST = 600
"""It may have to ask every test program for its tests."""
_WRITES_A_FILE = ("-O", "--output-log", "--output-junit")
_SELECTS_BY_NAME = ("-R", "--tests-regex", "-I", "--tests-information")
_DOES_MORE_THAN_TEST = re.compile(r"-(S|SP|D|M|T)$|--(script|dashboard|test-action|test-model|build-and-test)")
_LAUNCHER_SCRIPT = "GoogleTest/LaunchTest.cmake"
_VERBS = {"run", "sweep", "ctest-sweep"}
# The operations of the property ENVIRONMENT_MODIFICATION that join a value to the old one.
_SEPARATORS = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}


def is_ctest(command: list[str]) -> bool:
    return re.fullmatch(r"ctest\d*", os.path.basename(command[0])) is not None


def list_entries(command: list[str]) -> list[Suite]:
    """Return them in the order in which CTest would run them, each as one test. Raises UsageError."""
    if flag := next(filter(_DOES_MORE_THAN_TEST.match, command[1:]), None):
        raise UsageError(f"`ctest {flag}` does more than run tests. Leave that out, or give tests=none.")
    plain = _without([each for each in command if each not in ("--schedule-random", "-N", "-Q")], _WRITES_A_FILE)
    entries = _ask(plain)
    if not entries:
        cure = "Check --test-dir, the labels and the filters, and that the project is built and calls enable_testing()."
        raise UsageError(f"`{shlex.join(command)}` selects no test. {cure}")
    others = _without([each for each in plain if each not in ("-U", "--union", "--rerun-failed")], _SELECTS_BY_NAME)
    inherited = preset_variables(command)
    return [_read_entry(entry, others, inherited) for entry in _in_order(entries)]


def is_judged_by_output(test: CommandTest) -> bool:
    return isinstance(test.outcome_of, _Expectation) and bool(test.outcome_of.passes_on)


@dataclass(frozen=True)
class _Expectation:
    passes_on: tuple[str, ...]
    fails_on: tuple[str, ...]
    skips_on: tuple[str, ...]
    skip_status: int | None

    def __call__(self, run: Run) -> Outcome:
        def prints(patterns: tuple[str, ...]) -> bool:
            return any(re.search(_as_python(each), run.stdout + run.messages, re.DOTALL) for each in patterns)

        if run.exit_code == self.skip_status or prints(self.skips_on):
            return Outcome.SKIPPED
        has_passed = prints(self.passes_on) if self.passes_on else run.exit_code == 0
        return Outcome.PASSED if has_passed and not prints(self.fails_on) else Outcome.FAILED


def _as_python(pattern: str) -> str:
    """To CMake a backslash only makes the next character plain, and braces are plain anyway."""
    return re.sub(r"\\(.)|([{}])", lambda match: re.escape(match[1] or match[2]), pattern)


def _in_order(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """CTest lists them as they were added. It has written each fixture as a dependency, and has refused any circle."""
    numbers = {entry["name"]: number for number, entry in enumerate(entries)}
    needs = ([numbers[name] for name in _properties(entry).get("DEPENDS", ()) if name in numbers] for entry in entries)
    return [entries[number] for number in TopologicalSorter(dict(enumerate(needs))).static_order()]


def _properties(entry: dict[str, Any]) -> dict[str, Any]:
    return {each["name"]: each["value"] for each in entry.get("properties", ())}


def _ask(command: list[str]) -> list[dict[str, Any]]:
    asking = [command[0], "--show-only=json-v1", *command[1:]]
    try:
        done = subprocess.run(asking, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS_TO_LIST)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]!r}: {error.strerror}. Install CMake, or give its path.") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"`{shlex.join(asking)}` hangs. Look for a test program that cannot list its tests.") from None
    text = os.fsdecode(done.stdout)
    try:
        # A line such as "Internal ctest changing into directory" may come first.
        return list(json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]["tests"])
    except (ValueError, KeyError):
        words = (os.fsdecode(done.stderr) or text).strip()[-1000:]
        raise UsageError(
            f"`{shlex.join(asking)}` lists no tests. Check --test-dir, and build first.\n{words}"
        ) from None


def _without(command: list[str], options: tuple[str, ...]) -> list[str]:
    """Leave out the options, each of which has a value."""
    pairs = zip(["", *command], command, strict=False)
    return [word for before, word in pairs if before not in options and word.partition("=")[0] not in options]


def _read_entry(entry: dict[str, Any], others: list[str], inherited: dict[str, str]) -> Suite:
    name, properties = entry["name"], _properties(entry)

    def texts(key: str) -> tuple[str, ...]:
        return tuple(properties.get(key, ()))

    command = _without_faultcuda_run(_without_launcher_script(entry.get("command") or [name]))
    passes_on, fails_on, skips_on = (texts(f"{kind}_REGULAR_EXPRESSION") for kind in ("PASS", "FAIL", "SKIP"))
    expectation = _Expectation(passes_on, fails_on, skips_on, properties.get("SKIP_RETURN_CODE"))
    whole = CommandTest(
        name,
        Invocation(tuple(command), properties.get("WORKING_DIRECTORY", ""), _variables(texts, inherited)),
        [*others, "-R", "^" + re.sub(r"([][\\^$.|?*+()])", r"\\\1", name) + "$"],
        outcome_of=expectation,
        runs_alone=bool(properties.get("RUN_SERIAL") or texts("RESOURCE_LOCK")),
    )
    sets_up, requires, cleans_up = (frozenset(texts(f"FIXTURES_{kind}")) for kind in ("SETUP", "REQUIRED", "CLEANUP"))
    if properties.get("DISABLED"):
        return Suite(whole, [], Outcome.SKIPPED)
    if not entry.get("command"):
        return Suite(whole, [], Outcome.NOT_STARTED, "CTest cannot find its program. Build it first.")
    if any(os.path.basename(word) == "faultcuda" for word in command[:3]) and _VERBS & set(command[:4]):
        return Suite(whole, [], Outcome.SKIPPED, "not swept: it runs faultcuda itself")
    if properties.get("WILL_FAIL"):
        return Suite(whole, [], Outcome.XFAILED, "not swept: it is expected to fail")
    tests = [] if sets_up or cleans_up else [whole]
    return Suite(whole, tests, sets_up=sets_up, requires=requires, cleans_up=cleans_up)


def _without_launcher_script(command: list[str]) -> list[str]:
    """Some versions of gtest_discover_tests start each test through a script of CMake's."""
    if not command[-1].endswith(_LAUNCHER_SCRIPT):
        return command
    given = dict(word.removeprefix("-D").partition("=")[::2] for word in command if "=" in word)
    executor, extra = (
        list(filter(None, given.get(key, "").split(";"))) for key in ("TEST_EXECUTOR", "TEST_EXTRA_ARGS")
    )
    selecting = [f"--gtest_filter={given['TEST_FILTER']}", "--gtest_also_run_disabled_tests"]
    return [*executor, given["TEST_EXECUTABLE"], *selecting, *extra]


def _without_faultcuda_run(command: list[str]) -> list[str]:
    """A test may have it as its launcher, for faultcuda.hpp or the simulator. One that is given a fault keeps it."""
    if [os.path.basename(command[0]), *command[1:2]] != ["faultcuda", "run"] or "--" not in command[:-1]:
        return command
    end = command.index("--")
    return command if any(flag.startswith("--inject") for flag in command[:end]) else command[end + 1 :]


def _variables(
    texts: Callable[[str], tuple[str, ...]], inherited: dict[str, str]
) -> tuple[tuple[str, str | None], ...]:
    assigned: dict[str, str | None] = {**inherited, **dict(each.partition("=")[::2] for each in texts("ENVIRONMENT"))}
    changed: dict[str, str | None] = {}
    for name, _, change in (each.partition("=") for each in texts("ENVIRONMENT_MODIFICATION")):
        operation, _, value = change.partition(":")
        kind, _, end = operation.rpartition("_")
        if operation == "reset":
            changed.pop(name, None)
        elif kind in _SEPARATORS:
            parts = [(assigned | changed).get(name, os.environ.get(name)), value]
            changed[name] = _SEPARATORS[kind].join(filter(None, parts if end == "append" else reversed(parts)))
        else:
            changed[name] = value if operation == "set" else None
    return tuple((assigned | changed).items())
