"""Splitting a command into its tests."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

from faultcuda._errors import UsageError
from faultcuda._isolation import died_of
from faultcuda._runners.endings import last_words
from faultcuda._runners.setup import Setup
from faultcuda._runners.texts import read_output

from . import ctest, simulator
from .cases import CommandTest, Suite
from .execution import Execution
from .frameworks import Answer, Framework, recognise
from .invocation import Invocation
from .rounds import parse_report
from .slots import Slots, read_report

_SECONDS_TO_LIST = 30
_AS_ONE = "To sweep it as one command, give tests=none."


class TestProgram:
    """It answers a framework's questions. It runs under the shim, since its `main` may look for a GPU first."""

    def __init__(self, invocation: Invocation, framework: Framework, lister: "Lister") -> None:
        self.arguments = list(invocation.command[1:])
        self.environment: Mapping[str, str] = invocation.environment
        self._test = CommandTest("", invocation, [], framework)
        self._lister = lister

    def ask(self, arguments: Callable[[str], list[str]], *, has_status: bool = True) -> Answer:
        slot, answers = self._lister.slots[0], self._lister.answers
        invocation = self._test.invocation.with_arguments(arguments(str(slot.report)))
        if invocation not in answers:
            answers[invocation] = self._run(invocation, has_status)
        return answers[invocation]

    def _run(self, invocation: Invocation, has_status: bool) -> Answer:
        assert self._test.framework
        slot, setup = self._lister.slots[0], self._lister.setup
        unset = tuple((name, None) for name in self._test.framework.unset)
        execution = Execution(replace(invocation, variables=invocation.variables + unset), setup, (), slot.workspace)
        limit = setup.options.timeout or _SECONDS_TO_LIST
        try:
            slot.start(execution, self._test.functions_for_rounds, guarded=False)
            code = slot.wait(limit).exit_code
        finally:
            slot.end()
        refusals = simulator.read_refusals(slot.workspace.folder).unmodelled
        if code is None:
            problem = f"was still running after {limit:g} s. If it is only slow, raise timeout=S."
        elif code < 0 or (code and has_status):
            how = died_of(-code) if code < 0 else f"exited with status {code}"
            problem = f"{how}. Mend that, or the arguments that it is given."
        else:
            stdout = slot.stdout.read_text(errors="replace")
            return Answer(stdout, parse_report(read_report(slot.report, 0, has_ended=not slot.report.exists())))
        shown = shlex.join(each.replace(str(slot.report), "FILE") for each in invocation.command)
        details = [*refusals, last_words(slot.workspace) or read_output(slot.stdout)[-500:].strip()]
        message = f"cannot list the tests of this {self._test.framework.name} program: `{shown}` {problem} {_AS_ONE}"
        raise UsageError("\n".join(filter(None, [message, *details])))


class Lister:
    def __init__(self, setup: Setup, slots: Slots) -> None:
        self.setup, self.slots = setup, slots
        self.answers: dict[Invocation, Answer] = {}

    def suites(self, command: list[str]) -> list[Suite]:
        """Raises UsageError if a test program or CTest has no tests."""
        whole = CommandTest.whole(command)
        if self.setup.options.tests == "none":
            return [Suite(whole, [whole])]
        if ctest.is_ctest(command):
            return _with_distinct_ids([self._split(each) for each in ctest.list_entries(command)])
        suite = self._split(Suite(whole, [whole]))
        if not suite.tests:
            raise UsageError(f"{whole.id}: {suite.note}")
        return _with_distinct_ids([suite])

    def _split(self, suite: Suite) -> Suite:
        whole, invocation = suite.whole, suite.whole.invocation.without_env()
        if not suite.tests or not (framework := framework_of(invocation)) or ctest.is_judged_by_output(whole):
            return suite
        listing = framework.list_tests(TestProgram(invocation, framework, self))
        if not listing:
            cure = "Check its filter." if invocation.command[1:] else "Check that its tests are linked in."
            return replace(suite, tests=[], note=f"this {framework.name} program lists no test. {cure} {_AS_ONE}")
        tests = []
        for listed in listing:
            alone, name = invocation.with_arguments(listed.arguments), os.path.basename(invocation.command[0])
            # Only CTest can set a fixture up.
            command = whole.command if suite.requires else alone.as_command()
            tests.append(
                CommandTest(f"{name}::{listed.name}", alone, command, framework, listed, None, whole.runs_alone)
            )
        return replace(suite, tests=tests)


def framework_of(invocation: Invocation) -> Framework | None:
    return recognise(invocation.program, invocation.environment.get("LD_LIBRARY_PATH", ""))


def list_tests(command: list[str], setup: Setup) -> list[CommandTest]:
    """Return the tests that the command runs. A command that no framework recognises is one test."""
    with closing(Slots()) as slots:
        return [test for suite in Lister(setup, slots).suites(command) for test in suite.tests]


def _with_distinct_ids(suites: list[Suite]) -> list[Suite]:
    """CTest may run one test in two ways, and doctest allows two of one name."""
    in_suites = Counter(name for suite in suites for name in {test.id for test in suite.tests})
    seen = Counter[str]()

    def distinct(suite: Suite, test: CommandTest) -> CommandTest:
        name = f"{suite.whole.id}::{test.id}" if in_suites[test.id] > 1 and test.listed else test.id
        seen[name] += 1
        return replace(test, id=f"{seen[name]}::{name}" if seen[name] > 1 else name)

    return [replace(suite, tests=[distinct(suite, test) for test in suite.tests]) for suite in suites]
