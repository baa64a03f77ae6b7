"""GoogleTest, from 1.8.1 on."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import ClassVar
from xml.etree.ElementTree import Element

from faultcuda._intercept.native.suite_programs import Role
from faultcuda._records import Frame, Outcome

from .framework import Conclusion, Failure, Framework, Listed, Program

_REPEATABLE = [
    *("--gtest_repeat=1", "--gtest_random_seed=1", "--gtest_color=no", "--gtest_catch_exceptions=1"),
    *("--gtest_break_on_failure=0", "--gtest_throw_on_failure=0"),
]
_SPECIAL = re.compile(r"[-:*?]")
_DISABLED = re.compile(r"(^|[./])DISABLED_")
_PLACE = re.compile(r"(?:unknown file|(.*?)(?::(\d+))?)\n", re.MULTILINE)
_EXCEPTION = re.compile(r'(?:C\+\+ exception with description "(.*)"|Unknown C\+\+ exception) thrown in .*', re.DOTALL)
# A failure's text ends where the next of the framework's lines begins. What a test prints in between is lost.
_PRINTED_FAILURE = re.compile(r"^(.*): Failure\n((?:(?!\[.{10}\] |.*: Failure$).*\n)*)", re.MULTILINE)
_OWN_LINE = re.compile(r"\[.{10}\]|Note: Google Test|Running main\(\) from| *\d+ FAILED TEST|.*: (Failure|Skipped)$")


class GoogleTest(Framework):
    name = "GoogleTest"
    marker = b"This program contains tests written using Google Test"
    namespace = "testing"
    symbols: ClassVar[dict[Role, bytes]] = {
        Role.RUNS_TESTS: rb"_ZN7testing8UnitTest3RunEv",
        Role.ENDS_TEST: rb"_ZN7testing8internal17TestEventRepeater9OnTestEndERKNS_8TestInfoE",
        Role.TABLE: rb"_ZTVN7testing8internal17TestEventRepeaterE",
    }
    assertion = re.compile(r"\b(ASSERT|EXPECT)_(EQ|NE|[LG][TE]|TRUE|FALSE|NEAR|THAT|\w+_EQ|STR\w+|\w*THROW)\(")
    test_functions = re.compile(r"(^|::)TestBody($|::)|\w_Test::~?\w+_Test$")
    unset = ("GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX")

    def list_tests(self, program: Program) -> list[Listed]:
        selected = _list(program, program.arguments)
        if _flag(program, "also_run_disabled_tests")[:1] in ("0", "f", "F"):
            selected = {name: line for name, line in selected.items() if not _DISABLED.search(name)}
        total, index = (program.environment.get(name, "") for name in self.unset)
        shard = slice(int(index), None, int(total) or 1) if total.isdigit() and index.isdigit() else slice(None)
        others = [each for each in program.arguments if not re.match(r"--gtest_(filter|output|repeat)=", each)]
        return [
            Listed(name, line, [*others, f"--gtest_filter={_pattern(program, name, others)}"])
            for name, line in list(selected.items())[shard]
        ]

    def reporting_to(self, path: str) -> list[str]:
        return [*_REPEATABLE, f"--gtest_output=xml:{path}"]

    def conclude(self, report: Element | None, stdout: str) -> Conclusion:
        cases = [] if report is None else [each for each in report.iter("testcase") if each.get("status") != "notrun"]
        texts = [each.text or "" for case in cases if case.get("name") for each in case.iter("failure")]
        # The XML lacks what fails outside of a test in older versions, and all that precedes a crash.
        texts = texts or [f"{place}\n{text}" for place, text in _PRINTED_FAILURE.findall(stdout)]
        own = {line for text in texts for line in text.splitlines()}
        output = (line for line in stdout.splitlines() if line not in own and not _OWN_LINE.match(line))
        outcomes = {f"{case.get('classname')}.{case.get('name')}": _outcome(case) for case in cases if case.get("name")}
        return Conclusion(outcomes, list(map(_failure, texts)), "\n".join(output))

    def in_known_order(self, arguments: list[str]) -> list[str] | None:
        return None if any(each.startswith("--gtest_shuffle") for each in arguments) else arguments

    def side_report(self, environment: Mapping[str, str], path: str) -> dict[str, str]:
        has_own = "GTEST_OUTPUT" in environment or "XML_OUTPUT_FILE" in environment
        return {} if has_own else {"GTEST_OUTPUT": f"xml:{path}"}


def _list(program: Program, arguments: list[str]) -> dict[str, Frame]:
    report = program.ask(lambda path: [*arguments, "--gtest_list_tests", f"--gtest_output=xml:{path}"]).report
    return {
        f"{suite.get('name')}.{case.get('name')}": Frame(case.get("file", ""), int(case.get("line", 0)), "")
        for suite in (() if report is None else report.iter("testsuite"))
        for case in suite.iter("testcase")
    }


def _flag(program: Program, name: str) -> str:
    given = [each.partition("=")[2] or "1" for each in program.arguments if each.partition("=")[0] == f"--gtest_{name}"]
    return given[-1] if given else program.environment.get(f"GTEST_{name.upper()}", "0")


def _pattern(program: Program, name: str, others: list[str]) -> str:
    """A filter has no escapes. So a wildcard stands for each special character, and what else it fits is excluded."""
    if (pattern := _SPECIAL.sub("?", name)) == name:
        return name
    alike = (_SPECIAL.sub("?", each) for each in _list(program, [*others, f"--gtest_filter={pattern}"]))
    excluded = [each for each in alike if not fnmatchcase(name, each.replace("[", "[[]"))]
    return f"{pattern}-{':'.join(excluded)}".removesuffix("-")


def _outcome(case: Element) -> Outcome:
    if case.find("failure") is not None:
        return Outcome.FAILED
    return Outcome.SKIPPED if case.get("result") == "skipped" else Outcome.PASSED


def _failure(text: str) -> Failure:
    place = _PLACE.match(text)
    message = text[place.end() if place else 0 :].strip()
    path, line = (place[1] or "", int(place[2] or 0)) if place else ("", 0)
    if thrown := _EXCEPTION.match(message):
        return Failure(True, thrown[1] or "of an unknown type", path, line)
    return Failure(bool(re.search(r"Actual: it throws (?!nothing)", message)), message, path, line)
