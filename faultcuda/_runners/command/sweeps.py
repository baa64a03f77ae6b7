"""`faultcuda sweep`: each test of a command in turn, and then the command itself, for real."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from faultcuda._errors import UsageError, describe_failure
from faultcuda._gate import Share
from faultcuda._intercept.native import addr2line
from faultcuda._judging import Subject
from faultcuda._options.values import first_and_count
from faultcuda._records import Finding, Outcome, Result, Run
from faultcuda._runners.setup import Setup
from faultcuda._sweep import Budget, Progress, Request, Sweeper, sites_of, why_not_sweepable

from .cases import CommandTest, Suite
from .listing import Lister
from .replay import replay_command
from .runner import CommandRunner
from .slots import Slots

_LAST_LINES = 6
_NO_LINES = (
    "its warnings may be bugs. Without debug information, code that was inlined into a test counts as the test's own. "
    "Build with -g."
)
_FAILURES = (Outcome.FAILED, Outcome.NOT_STARTED)


@dataclass
class CommandSweep:
    setup: Setup
    write: Callable[[str], None]
    is_terminal: bool
    results: list[Result]
    """Each is added before its sweep begins, so that an interrupt keeps it."""
    failures: list[str] = field(default_factory=list)
    """Why the gate has to fail, whatever was found."""
    _sharers: dict[str, str] = field(default_factory=dict)
    _idle: set[str] = field(default_factory=set)
    """The tests that passed in the survey with no CUDA call."""

    def sweep(self, command: list[str]) -> None:
        self._budget = Budget(self.setup.options.budget)
        with closing(Slots()) as slots, addr2line.kept_running():
            suites = Lister(self.setup, slots).suites(command)
            own = self._own_tests(suites)
            self._survey(
                [test for suite in suites if not suite.requires for test in suite.tests if test.id in own], slots
            )
            self._progress = Progress(self.write, self.is_terminal, len(own), self._budget.deadline)
            try:
                self._sweep_in_order(suites, own, slots)
            finally:
                self._progress.clear()
        failing = [result for result in self.results if result.outcome in _FAILURES and not result.unmodelled]
        if failing and suites[0].tests != [CommandTest.whole(command)]:
            cure = "The notes say why. Mend that, or leave it out with a filter."
            self.failures.append(
                f"Without any fault, {first_and_count([each.id for each in failing])} did not pass. {cure}"
            )

    def _own_tests(self, suites: list[Suite]) -> set[str]:
        tests, setup = {test.id for suite in suites for test in suite.tests}, self.setup
        if setup.options.shard:
            setup.gate.share = Share.of(tests, setup.options.shard, setup.project.root)
        return setup.gate.share.tests if setup.options.shard else tests

    def _survey(self, tests: list[CommandTest], slots: Slots) -> None:
        """Tell the budget of the sites to come."""
        for test in tests if self._budget.is_set and tests[1:] else ():
            if self._budget.is_spent:
                return
            judge = self.setup.judge(test.subject(self.setup.caches, is_alone=True))
            run = judge.mark(CommandRunner(test, self.setup, slots).run(Request(rerun=False)))
            can_be_swept = not why_not_sweepable(run)
            if can_be_swept and not (run.reached or run.faults):
                self._idle.add(test.id)
            self._budget.learn(
                sites := sites_of((each.call for each in run.reached if can_be_swept), judge, self.setup.scope)
            )
            self._budget.expect(test.id, list(sites), run.seconds)

    def _sweep_in_order(self, suites: list[Suite], own: set[str], slots: Slots) -> None:
        """A fixture that has been set up is cleaned up, even after an interrupt."""
        broken, begun, waiting = set[str](), set[str](), iter(suites)
        try:
            for suite in waiting:
                begun |= suite.sets_up
                if missing := suite.requires & broken:
                    self._add(suite, Outcome.NOT_STARTED, f"its fixture {min(missing)} could not be set up")
                elif suite.tests:
                    self._sweep_suite(suite, own, slots)
                else:
                    self._run_only(suite, slots)
                broken |= suite.sets_up if suite.sets_up and self.results[-1].outcome in _FAILURES else set()
        finally:
            for suite in (each for each in waiting if each.cleans_up & begun):
                self._run_only(suite, slots)

    def _run_only(self, suite: Suite, slots: Slots) -> None:
        if suite.sets_up or suite.cleans_up:
            run = CommandRunner(suite.whole, self.setup, slots).run_for_real()
            self._add(suite, *((Outcome.FAILED, _describe(run)) if _has_failed(run) else (run.outcome, "")))
        else:
            self._add(suite, suite.outcome or Outcome.NOT_STARTED, suite.note)

    def _add(self, suite: Suite, outcome: Outcome, note: str) -> None:
        self.results.append(Result(suite.whole.id, outcome, notes=[note] if note else []))

    def _sweep_suite(self, suite: Suite, own: set[str], slots: Slots) -> None:
        # With depth=quick the first of several tests gets their trials, and a listing's order may be random.
        tests = sorted((each for each in suite.tests if each.id in own), key=lambda each: each.id)
        runners = [CommandRunner(test, self.setup, slots) for test in tests]
        results = [self._sweep_test(test, runner, slots) for test, runner in zip(tests, runners, strict=True)]
        is_split = suite.tests != [suite.whole]
        # Of the shards, the one that has its first test runs them all together.
        if min(each.id for each in suite.tests) not in own or any(each.has_hung for each in runners):
            return
        if not (is_split or results[0].trials or results[0].left or slots.guard.has_undone):
            return
        run = CommandRunner(suite.whole, self.setup, slots).run_for_real(Request.limit * len(suite.tests))
        if not (is_split or results[0].outcome):  # The budget left it no other run.
            results[0].outcome = Outcome.FAILED if _has_failed(run) else run.outcome
            results[0].unmodelled = bool(run.unmodelled)
            results[0].add_notes([_describe(run)] if _has_failed(run) else [])
        is_unexplained = _has_failed(run) and not run.unmodelled and all(e.outcome not in _FAILURES for e in results)
        others = (CommandRunner(test, self.setup, slots) for test in suite.tests if test.id not in own)
        # A test that fails alone is for its own shard to report.
        if is_split and is_unexplained and not any(_has_failed(each.run(Request(rerun=False))) for each in others):
            have_all_run = all(each.outcome for each in results)
            start = "each of its tests passes alone, but when they" if have_all_run else "when its tests"
            self._add(suite, Outcome.FAILED, f"{start} run together {_describe(run)}")

    def _test_with_the_trials(self, test: str, digest: str) -> str:
        first = self._sharers.setdefault(digest, test)
        return test if self.setup.gate.must_recheck(test) else first

    def _sweep_test(self, test: CommandTest, runner: CommandRunner, slots: Slots) -> Result:
        setup = self.setup
        self.results.append(result := Result(test.id, Outcome.UNKNOWN, swept=True))
        judge = setup.judge(test.subject(setup.caches, is_alone=True))
        replay, progress = partial(replay_command, "sweep", test.command, setup), self._progress
        progress.turn_to(test.id)
        if test.id in self._idle:
            result.outcome = Outcome.PASSED
        if result.outcome or self._budget.leaves_out(result):
            return setup.gate.compact(result)
        sweeper = Sweeper(judge, runner, setup.options, setup.scope, replay, progress, result, self._budget)
        sweeper.sharing = partial(self._test_with_the_trials, test.id)
        try:
            sweeper.sweep()
            if runner.injects_its_own:
                self._judge_own_faults(test, runner, result)
        except UsageError:
            raise
        except Exception as error:
            result.internal_errors.append(describe_failure(error))
        if result.outcome == Outcome.SKIPPED:
            result.notes = [note for note in result.notes if "had not run" in note]
        if any(_may_be_inlined(finding, judge.subject) for finding in result.findings):
            result.notes.append(_NO_LINES)
        result.add_notes(slots.guard.notes)
        slots.guard.notes.clear()
        return setup.gate.compact(result)

    def _judge_own_faults(self, test: CommandTest, runner: CommandRunner, result: Result) -> None:
        """A test that uses faultcuda.hpp is not swept. It is judged as `faultcuda run` judges it."""
        judge = self.setup.judge(test.subject(self.setup.caches, is_alone=False))
        run = judge.mark(runner.run(Request(rerun=False)))
        result.findings += judge.findings(run, None, partial(replay_command, "run", test.command, self.setup, ()))
        result.fired += len(run.fired)
        result.swept = result.outcome != Outcome.PASSED  # The gate refuses a sweep in which nothing passed.


def _may_be_inlined(finding: Finding, subject: Subject) -> bool:
    sites = finding.site, *finding.cause[:1]
    return bool(subject.native) and any(site and not site.line and subject.owns(site) for site in sites)


def _has_failed(run: Run) -> bool:
    return run.outcome == Outcome.FAILED or run.has_died


def _describe(run: Run) -> str:
    details = run.ending_details or "\n  ".join(["Its last output:", *run.stdout.strip().splitlines()[-_LAST_LINES:]])
    return f"it {run.ending or f'exits with status {run.exit_code}'}\n{details}".strip()
