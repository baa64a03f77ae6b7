"""The user's pytest process: it runs each test as its marks ask, and has it judged."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import pytest

from faultcuda._errors import FaultcudaError, InternalError, describe_failure
from faultcuda._faults import Condition, Fault
from faultcuda._isolation import interrupt_on_termination
from faultcuda._judging import summarize
from faultcuda._options import Options
from faultcuda._records import Outcome, Result, Run
from faultcuda._runners.devices import activate
from faultcuda._runners.setup import prepare

from . import items, line_coverage
from .held_reports import HeldReports, announce, holding_reports
from .inspector import Inspector
from .observer import Observation, Observer, outcome_of
from .replay import replay_command
from .sharding import Sharding
from .sweeps import Sweeps
from .time_limit import TimeLimit, paused_time_limit
from .verdicts import Verdicts

Protocol = Generator[None, Any, Any]
"""It yields once, for pytest or another plugin to run the test."""


class Session:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self.config = config
        self.setup = prepare(_for_a_replay(config, options), config.rootpath)
        self.observer = Observer(config, activate(options, self.setup.device), self.setup.hooks, options)
        self.verdicts = Verdicts(config, self.setup)
        self._sharding = Sharding(config, self.setup.options.shard, self.setup.gate)
        if options.fail_under != self.setup.options.fail_under:
            self.verdicts.notes.append("fail-under is not applied, since inject= tries only the faults given.")
        self._cleanup = ExitStack()
        if options.sweep or options.report or options.write_baseline:
            self._cleanup.enter_context(interrupt_on_termination())
        self._sweeps = self._cleanup.enter_context(closing(Sweeps(config, self.setup, self.observer)))
        self._begin_attempt: Callable[[], None] | None = None
        self._is_unforeseen = False
        config.pluginmanager.register(TimeLimit())
        config.add_cleanup(self._cleanup.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        report = yield
        for item in report.result:
            try:
                if isinstance(item, pytest.Item):
                    self._marks(item)
            except FaultcudaError as error:
                return pytest.CollectReport(report.nodeid, "failed", f"{item.nodeid}: faultcuda: {error}", [])
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Protocol:
        option = self.config.option
        if not option.collectonly and (not session.testsfailed or option.continue_on_collection_errors):
            groups = session.items, self._sharding.others
            self._sweeps.survey(*([item for item in each if self._is_swept(self._marks(item))] for each in groups))
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Protocol:
        marks = self._marks(item)
        if self._is_swept(marks):
            run = self._run_swept
        elif self._is_isolated(marks):
            run = self._run_isolated
        else:
            run = self._run_marked if marks.specs or items.may_inject(item) else self._run_plain
        with self._sweeps.taking_turns():
            return (yield from run(item, marks))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        if self._begin_attempt:
            self._begin_attempt()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self._is_unforeseen and (seen := self.observer.current) and seen.run and report.when == "teardown":
            self.verdicts.conclude(self._judge(item, seen.run), self._marks(item).accepted, [report])
        return report

    def inspector(self) -> Inspector:
        return self.observer.inspector()

    def _marks(self, item: pytest.Item) -> items.MarkSettings:
        """They are read again when the test runs, since a conftest.py may add markers after collection."""
        return items.read_marks(item, [] if self.setup.options.sweep else self.setup.specs)

    def _is_swept(self, marks: items.MarkSettings) -> bool:
        is_asked = self.setup.options.sweep or marks.sweeping
        return bool(is_asked) and not marks.is_marked and not self.config.option.setuponly

    def _is_isolated(self, marks: items.MarkSettings) -> bool:
        if any(fault.needs_fresh_process for spec in marks.specs for fault in spec.faults):
            return True
        return any(spec.isolate for spec in marks.specs) and not self.config.option.usepdb

    @contextmanager
    def _observing(
        self, marks: items.MarkSettings, faults: list[Fault | Condition] | None = None, whole_stacks: bool = False
    ) -> Iterator[list[Observation]]:
        """Observe each attempt at the test by itself, since a plugin may rerun it. The list has the last."""
        last: list[Observation] = []

        def begin() -> None:
            attempt.close()
            attempt.callback(self.observer.shim.device.recover)  # A replay too may make a kernel fault.
            last[:] = [attempt.enter_context(self.observer.observing(marks, faults, whole_stacks=whole_stacks))]

        with ExitStack() as attempt:
            self._begin_attempt = begin
            try:
                yield last
            finally:
                self._begin_attempt = None

    def _run_plain(self, item: pytest.Item, marks: items.MarkSettings) -> Protocol:
        """Any test may turn out to use `inject`, in a helper. A finding then fails its teardown."""
        self._is_unforeseen = True
        try:
            with self._observing(marks):
                return (yield)
        finally:
            self._is_unforeseen = False

    def _run_marked(self, item: pytest.Item, marks: items.MarkSettings) -> Protocol:
        announce(item)
        with holding_reports(self.config) as held:
            with self._observing(marks) as last:
                answer = yield
            self._sweeps.count_untried(item, None)
            if last and last[0].run:
                self._conclude(self._judge(item, last[0].run), marks, held)
        return answer

    def _run_isolated(self, item: pytest.Item, marks: items.MarkSettings) -> Protocol:
        from .isolated import IsolatedTest

        test = IsolatedTest(item, self.setup)
        announce(item)
        with holding_reports(self.config) as held:
            with test.standing_in():
                answer = yield
            if test.reports:
                teardown = held.reports[-1]
                held.replace([*test.reports[:-1], teardown] if teardown.failed else test.reports)
            if test.run:
                self._conclude(self._judge(item, test.run), marks, held)
        return answer

    def _run_swept(self, item: pytest.Item, marks: items.MarkSettings) -> Protocol:
        result = Result(item.nodeid, Outcome.UNKNOWN, swept=True)
        announce(item)
        try:
            with paused_time_limit(item):
                real_run = self._sweeps.sweep(item, marks, result)
            faults, is_checked = self._faults_to_replay(result), self._sweeps.relies_on_the_survey(item)
            with holding_reports(self.config) as held:
                with self._observing(replace(marks, specs=[]), faults, whole_stacks=is_checked) as last:
                    answer = yield
                    calls = last[0].watch.calls() if last and is_checked else []
                if faults is None and held.reports:
                    real_run.correct(item, held.reports, last[0].raised if last else None)
                    if calls and outcome_of(held.reports) == Outcome.PASSED:
                        self._sweeps.sweep_if_new(item, marks, result, calls)
                    result.outcome = outcome_of([*held.reports, *held.subtests])
                    self._add_real_run(item, result, last[0].run if last else None)
                self._conclude(result, marks, held)
        except KeyboardInterrupt:
            self.verdicts.keep_unfinished(result, marks.accepted)
            raise
        return answer

    def _faults_to_replay(self, result: Result) -> list[Fault | Condition] | None:
        """A replay ends with the same fault in this process, where a debugger can reach it."""
        is_fatal = any(finding.kind in ("crash", "hang") for finding in result.findings)
        if (
            self.setup.specs
            and any(each.fault for each in result.findings)
            and (self.config.option.usepdb or not is_fatal)
        ):
            return [part for spec in self.setup.specs for part in spec.parts]
        return None

    def _add_real_run(self, item: pytest.Item, result: Result, run: Run | None) -> None:
        """`run` is given only if the test itself used faultcuda."""
        self._sweeps.count_untried(item, None if run and run.fired else result)
        if run and not result.trials:
            checked = self._judge(item, run)
            result.findings, result.fired, result.calls = checked.findings, checked.fired, checked.calls
            result.internal_errors += checked.internal_errors

    def _conclude(self, result: Result, marks: items.MarkSettings, held: HeldReports) -> None:
        result.handlers = line_coverage.merge()
        if held.reports:
            self.verdicts.conclude(result, marks.accepted, held.reports)

    def _judge(self, item: pytest.Item, run: Run) -> Result:
        setup = self.setup
        given = () if setup.options.sweep else setup.options.inject

        def replay(strict: bool) -> str:
            return replay_command(item, setup.options.replaying(setup.device, given, strict))

        judge = setup.judge(items.subject(item, setup.caches))
        try:
            findings = judge.findings(judge.mark(run), None, replay)
        except InternalError as error:
            return summarize(item.nodeid, replace(run, internal_errors=[describe_failure(error)]), [])
        if len(item.session.items) + len(self._sharding.others) > 1:
            # What is injected into a whole suite need not fire in every test. The gate sees that it fires in one.
            everywhere = {str(fault) for spec in setup.specs for fault in spec.faults}
            findings = [each for each in findings if each.kind != "not-fired" or each.fault not in everywhere]
        return summarize(item.nodeid, run, findings)


def _for_a_replay(config: pytest.Config, options: Options) -> Options:
    """A replay command must run its test, and pass once its bug is fixed, whatever the project's settings have."""
    typed = {str(word).partition("=")[0] for word in config.invocation_params.args}
    unset: dict[str, Any] = {
        name: None for name in ("fail_under", "shard") if f"--faultcuda-{name.replace('_', '-')}" not in typed
    }
    return replace(options, **unset) if options.sweep and options.inject else options
