"""Which test did what, in one run of a whole suite.

The shim counts a program's tests as they end, and the program's own list gives their names. CTest starts a process for
each test, which its command line identifies.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from faultcuda._errors import UsageError
from faultcuda._intercept import native as native_shim
from faultcuda._intercept.native import suite_programs
from faultcuda._intercept.native.suite_programs import Role
from faultcuda._records import Call, Outcome, Run, plain_name
from faultcuda._runners.setup import Setup

from . import ctest
from .cases import CommandTest, Suite, find_functions
from .listing import Lister, framework_of
from .rounds import is_death_test, parse_report
from .slots import Slots

# The fields of a run that are divided among its tests, and the call that tells whose each item is.
_DIVIDED: dict[str, Callable[[Any], Call]] = {
    **dict.fromkeys(["timeline", "survivors", "open_captures"], lambda call: call),
    **dict.fromkeys(["reached", "fired", "bad_releases", "real_errors"], lambda each: each.call),
}
_ENDING = ("outcome", "ending", "ending_stack", "ending_details", "last_message")


class Naming:
    def __init__(self, command: list[str], setup: Setup, folder: Path) -> None:
        self._whole, self._setup, self._folder = CommandTest.whole(command), setup, folder
        self._report = folder / "report.xml"
        self.invocation, self._framework = self._whole.invocation, None
        self._is_ctest = setup.options.tests == "auto" and ctest.is_ctest(command)
        bare = self.invocation.without_env()
        if setup.options.tests == "auto" and (framework := framework_of(bare)):
            arguments = framework.in_known_order(list(bare.command[1:]))
            if arguments is not None:
                self.invocation, self._framework = bare.with_arguments(arguments), framework

    def variables(self) -> dict[str, str]:
        if not self._framework:
            return {}
        path = self._folder / "functions"
        path.write_bytes(find_functions(self.invocation, self._framework, Role.ENDS_TEST, Role.TABLE))
        side_report = self._framework.side_report(self.invocation.environment, str(self._report))
        return {suite_programs.VARIABLE: str(path), **side_report}

    def numbers_of_processes(self) -> dict[tuple[str, ...], int]:
        commands = [each.whole.invocation.without_env().command for each in self._suites] if self._is_ctest else []
        counts = Counter(commands)
        return {command: number for number, command in enumerate(commands) if counts[command] == 1}

    def split(self, run: Run, pid: int) -> list[tuple[CommandTest, Run]]:
        """Return each test's part of the run, and then the rest."""
        run.children = [child for child in run.children if not is_death_test(child)]
        if self._is_ctest:
            tests = [suite.tests[0] if len(suite.tests) == 1 else suite.whole for suite in self._suites]
            known = [suite.outcome for suite in self._suites]
            begun = ended = len(tests)
        else:
            ended = native_shim.tests_ended(self._folder, pid) if self._framework else 0
            # A program that only links a framework is not run a second time to list its tests.
            has_tests = self._framework and (ended or any(map(self._is_in_a_test, run.reached)))
            tests = self._suites[0].tests if has_tests and self._suites else []
            known, begun = self._known_outcomes(tests), ended + (bool(tests) and (not ended or ended % len(tests) > 0))
        if len(tests) == 1:
            return [(tests[0], run if run.exit_code != 0 else replace(run, outcome=known[0] or run.outcome))]
        if not tests or (begun > ended and run.exit_code == 0):
            return [(self._whole, run)]
        usual = Outcome.PASSED if run.exit_code == 0 else Outcome.UNKNOWN
        parts = [Run(each or usual, unmodelled=run.unmodelled) for each in known[:begun]]
        _divide(run, parts, begun)
        if begun > ended:
            _blame_the_ending(run, parts[ended % len(parts)])
        return [*zip(tests, parts, strict=False), (self._whole, run)]

    @cached_property
    def _suites(self) -> list[Suite]:
        with suppress(UsageError), closing(Slots()) as slots:
            return Lister(self._setup, slots).suites(self.invocation.as_command())
        return []

    def _is_in_a_test(self, reached: Any) -> bool:
        framework = self._framework
        return bool(
            framework and any(framework.test_functions.search(plain_name(each.function)) for each in reached.call.stack)
        )

    def _known_outcomes(self, tests: list[CommandTest]) -> list[Outcome]:
        report = parse_report(self._report.read_bytes()) if self._report.exists() else None
        outcomes = self._framework.conclude(report, "").outcomes if self._framework else {}
        return [outcomes.get(test.name, Outcome.UNKNOWN) for test in tests]


def _divide(run: Run, parts: list[Run], begun: int) -> None:
    """Move what the tests did to their parts. The run keeps its calls and firings too, to tell which faults fired."""
    for name, call_of in _DIVIDED.items():
        rest: list[object] = []
        for item in getattr(run, name):
            number = call_of(item).test
            (getattr(parts[number % len(parts)], name) if 0 <= number < begun else rest).append(item)
        if name not in ("reached", "fired", "timeline"):
            setattr(run, name, rest)
    fired_in = {each.call.stack_id: part for part in parts for each in part.fired}
    children, run.children = run.children, []
    for child in children:
        fired_in.get(child.fired[0].call.stack_id if child.fired else "", run).children.append(child)
    for part in parts:
        part.faults = [*dict.fromkeys(each.fault for each in part.fired)]
    _divide_scoped_faults(run, parts, begun)


def _divide_scoped_faults(run: Run, parts: list[Run], begun: int) -> None:
    """A test's fault has to fire in that test, unless its scope is wider, as that of a suite's set-up is."""
    armed = {(each.spec, each.test) for each in run.scoped_faults if each.test >= 0}
    wider = {each.fault for each in run.fired if (each.fault, each.call.test) not in armed}
    run.faults = list(run.faults)
    for each in run.scoped_faults:
        if each.spec not in wider and 0 <= each.test < begun:
            parts[each.test % len(parts)].faults.append(each.spec)
            run.faults.remove(each.spec)


def _blame_the_ending(run: Run, last: Run) -> None:
    """If the fault was in an earlier test, it is not the last one's doing."""
    if run.has_died and (last.fired or not run.fired):
        for name in _ENDING:
            setattr(last, name, getattr(run, name))
        run.outcome = Outcome.FAILED
    else:
        last.outcome = Outcome.FAILED
