"""Catch2, versions 2 and 3."""

import re
import secrets
from collections.abc import Iterator
from typing import ClassVar
from xml.etree.ElementTree import Element

from faultcuda._intercept.native.suite_programs import Role
from faultcuda._records import Frame, Outcome

from .framework import Conclusion, Framework, Listed, Program, failed_expression, failure_at, text_of

_SELECTING = {"-f", "--input-file", "--shard-count", "--shard-index", "--order", "--rng-seed"}
_REPORTING = {"-r", "--reporter", "-o", "--out", "-v", "--verbosity", "-s", "--success", "-b", "--break"}
_WITH_VALUE = re.compile(r"^  (-\S.*?)\s+(?:<|.*\n  <)", re.MULTILINE)
_NAME_AND_PLACE = re.compile(r'^(?:"(#.*)"|(.*))\t@(.*):(\d+)$', re.MULTILINE)
_EVERY_TEST = "*,[.]"


class Catch2(Framework):
    name = "Catch2 3"
    marker = b"--list-listeners"
    namespace = "Catch"
    symbols: ClassVar[dict[Role, bytes]] = {
        Role.RUNS_TESTS: rb"_ZN5Catch7Session11runInternalEv",
        Role.ENDS_TEST: rb"_ZN5Catch\w+13testCaseEndedERKNS_13TestCaseStatsE",
        Role.TABLE: rb"_ZTVN5Catch\w+ReporterE",
    }
    assertion = re.compile(r"\b(CATCH_)?(REQUIRE|CHECK)(_FALSE|_THAT|_NOTHROW|_THROWS\w*)?\(")
    test_functions = re.compile(r"C_A_T_C_H_|CATCH2_INTERNAL_")

    def list_tests(self, program: Program) -> list[Listed]:
        options = list(_options(program))
        others = [word for name, words in options if name and name not in _SELECTING | _REPORTING for word in words]
        selecting = [word for name, words in options if not name or name in _SELECTING for word in words]
        return [
            Listed(name, line, [*others, self._spec(program, name, others)])
            for name, line in self._list(program, [*others, *selecting])
        ]

    def reporting_to(self, path: str) -> list[str]:
        return ["--reporter", "xml", "--out", path, "--rng-seed", "1"]

    def conclude(self, report: Element | None, stdout: str) -> Conclusion:
        conclusion = Conclusion(output=stdout)
        for case in () if report is None else report.iter("TestCase"):
            conclusion.outcomes[case.get("name", "")] = _outcome(case)
            conclusion.output += text_of(case, "OverallResult/StdOut") + text_of(case, "OverallResult/StdErr")
            inside = set(case.findall(".//Expression/*"))
            for each in (each for each in case.iter() if each not in inside):
                if each.tag == "Expression" and each.find("FatalErrorCondition") is None:
                    conclusion.failures += [failed_expression(each)] * (each.get("success") == "false")
                elif each.tag in ("Exception", "Failure"):
                    conclusion.failures.append(
                        failure_at(each, each.tag == "Exception", "FAIL: " * (each.tag == "Failure") + text_of(each))
                    )
        return conclusion

    def in_known_order(self, arguments: list[str]) -> list[str] | None:
        """Its default order is random since 3.9, as is its default seed."""
        given = " ".join(arguments)
        if "--shard" in given or re.search(r"--rng-seed\W+[a-z]", given):
            return None
        return arguments if "--rng-seed" in given else [*arguments, "--rng-seed", str(secrets.randbits(31))]

    def _list(self, program: Program, arguments: list[str]) -> list[tuple[str, Frame]]:
        report = program.ask(lambda path: [*arguments, "--list-tests", "--reporter", "xml", "--out", path]).report
        return [
            (text_of(case, "Name"), Frame(text_of(case, "*/File"), int(text_of(case, "*/Line") or 0), ""))
            for case in (() if report is None else report.iter("TestCase"))
        ]

    def _spec(self, program: Program, name: str, others: list[str]) -> str:
        """A star at either end is a wildcard even if it is escaped, so what else it fits is excluded."""
        if re.fullmatch(r"(?!exclude:)\w[\w .:()/<>=+-]*", name):
            return name
        everyone = self._list(program, [*others, _EVERY_TEST]) if "*" in (name[:1], name[-1:]) else []
        excluded = sorted(other for other, _ in everyone if _fits(other, name) and not _fits(name, other))
        return " ~".join(map(_quoted, [name, *excluded]))


class Catch2Version2(Catch2):
    name = "Catch2 2"
    marker = b"--list-test-names-only"

    def in_known_order(self, arguments: list[str]) -> list[str] | None:
        """It runs them in the order of their addresses, which is that of its sorted list."""
        return None if re.search(r"--rng-seed\W+[a-z]", " ".join(arguments)) else arguments

    def _list(self, program: Program, arguments: list[str]) -> list[tuple[str, Frame]]:
        """Its exit status is the number of tests."""
        listing = program.ask(lambda _: [*arguments, "--list-test-names-only", "-v", "high"], has_status=False)
        return [
            ((quoted or name).strip(), Frame(path, int(line), ""))
            for quoted, name, path, line in _NAME_AND_PLACE.findall(listing.stdout)
        ]


def _options(program: Program) -> Iterator[tuple[str, list[str]]]:
    """Yield each option's name and words. A test spec has no name. Only its help knows the program's own options."""
    words = [*program.arguments]
    text = program.ask(lambda _: ["--help"], has_status=False).stdout if any(w[:1] == "-" for w in words) else ""
    with_value = {name for names in _WITH_VALUE.findall(text) for name in re.findall(r"-[\w-]+", names.split("  ")[0])}
    while words:
        word = words.pop(0)
        name = re.split("[=: ]", word)[0] if word.startswith("-") else ""
        yield name, [word, words.pop(0)] if word in with_value and words else [word]


def _quoted(name: str) -> str:
    name = re.sub("^exclude:", "Exclude:", name)  # That word is an operator, and a name's case does not matter.
    escaped = re.sub(r'([\\,"\[\]~])', r"\\\1", name)
    return f'"{escaped}"'


def _fits(name: str, pattern: str) -> bool:
    core = re.escape(pattern.removeprefix("*").removesuffix("*"))
    expression = ".*" * pattern.startswith("*") + core + ".*" * pattern.endswith("*")
    return bool(re.fullmatch(expression, name, re.IGNORECASE))


def _outcome(case: Element) -> Outcome:
    if case.find("OverallResult[@success='true']") is None:
        return Outcome.FAILED
    return Outcome.PASSED if case.find(".//Skip") is None else Outcome.SKIPPED
