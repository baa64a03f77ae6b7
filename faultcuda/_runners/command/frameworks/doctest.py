"""doctest, from 2.3 on."""

import re
from typing import ClassVar
from xml.etree.ElementTree import Element

from faultcuda._intercept.native.suite_programs import Role
from faultcuda._records import Frame, Outcome

from .framework import Conclusion, Framework, Listed, Program, failed_expression, failure_at, text_of

_SPECIAL = re.compile(r"[,*?\\]")
_SELECTING = re.compile(r"--?(dt-)?(tc|test-case|f|first|l|last|ob|order-by|rs|rand-seed)=")
_REPORTING = re.compile(r"--?(dt-)?(r|reporters|o|out|s|success|q|quiet|m|minimal|ne|no-exitcode)(=|$)")
_RANGE = re.compile(r"--?(?:dt-)?(f|l)(?:irst|ast)?=(\d+)")


class Doctest(Framework):
    name = "doctest"
    marker = b"dt-list-test-cases"
    namespace = "doctest"
    symbols: ClassVar[dict[Role, bytes]] = {
        Role.RUNS_TESTS: rb"_ZN7doctest7Context3runEv",
        Role.ENDS_TEST: rb"_ZN7doctest\w+Reporter13test_case_endERKNS_20CurrentTestCaseStatsE",
        Role.TABLE: rb"_ZTVN7doctest\w+ReporterE",
    }
    assertion = re.compile(r"\b(DOCTEST_)?(REQUIRE|CHECK)(_(EQ|NE|[LG][TE]|FALSE|MESSAGE|NOTHROW|THROWS\w*))?\(")
    test_functions = re.compile(r"DOCTEST_ANON_")

    def list_tests(self, program: Program) -> list[Listed]:
        arguments = [each for each in program.arguments if not _REPORTING.match(each)]
        others = [each for each in arguments if not _SELECTING.match(each)]
        bounds = {each[1]: int(each[2]) for each in map(_RANGE.fullmatch, arguments) if each}
        selected = _list(program, arguments)[max(bounds.get("f", 1) - 1, 0) : bounds.get("l")]
        names = [name.lower() for name, _ in (_list(program, others) if others != arguments else selected)]
        repeated = {name for name in names if names.count(name) > 1} if len(set(names)) < len(names) else set()
        return [
            Listed(name, line, [*others, *_selecting(program, (name, line), others, name.lower() in repeated)])
            for name, line in selected
        ]

    def reporting_to(self, path: str) -> list[str]:
        return ["--dt-reporters=xml", f"--dt-out={path}", "--dt-no-breaks=1"]

    def conclude(self, report: Element | None, stdout: str) -> Conclusion:
        conclusion = Conclusion(output=stdout)
        for case in () if report is None else (each for each in report.iter("TestCase") if len(each)):
            inside = set(case.findall(".//Expression/*"))
            failures = []
            for each in (each for each in case.iter() if each not in inside):
                if each.tag == "Expression" and each.get("success") == "false" and "WARN" not in each.get("type", ""):
                    failures.append(failed_expression(each))
                elif each.tag == "Message" and "ERROR" in each.get("type", ""):
                    failures.append(failure_at(each, False, f"FAIL: {text_of(each, 'Text')}"))
                elif each.tag == "Exception" and each.get("crash") == "false":
                    failures.append(failure_at(each, True, text_of(each)))
            is_excused = case.get("may_fail") == "true" or case.get("should_fail") == "true"
            conclusion.outcomes[case.get("name", "")] = (
                Outcome.FAILED if failures and not is_excused else Outcome.PASSED
            )
            conclusion.failures += failures
        return conclusion


def _list(program: Program, arguments: list[str]) -> list[tuple[str, Frame]]:
    listing = ["--dt-list-test-cases", "--dt-reporters=xml"]
    report = program.ask(lambda path: [*arguments, *listing, f"--dt-out={path}"]).report
    return [
        (case.get("name", ""), Frame(case.get("filename", ""), int(case.get("line", 0)), ""))
        for case in (() if report is None else report.iter("TestCase"))
    ]


def _selecting(program: Program, test: tuple[str, Frame], others: list[str], is_repeated: bool) -> list[str]:
    """A wildcard stands for each special character. If the filter then fits several tests, they are counted."""
    by_name = f"--dt-test-case={_SPECIAL.sub('?', test[0])}"
    alike = _list(program, [*others, by_name]) if is_repeated or _SPECIAL.search(test[0]) else [test]
    number = alike.index(test) + 1 if test in alike else 1
    return [by_name, f"--dt-first={number}", f"--dt-last={number}"] if alike[1:] else [by_name]
