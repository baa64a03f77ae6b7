"""The user's pytest process: it runs each test as its marks ask, and has it judged."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .. import _coverage
from .._device import activate
from .._errors import FaultcudaError
from .._judge import judge, summarize
from .._options import Options
from .._records import Result, Run
from .._setup import prepare
from .._trial import Trial
from . import items
from .inspector import Inspector
from .isolated import run_isolated
from .observer import Observation, Observer, outcome_of
from .replay import replay_command
from .sweeps import Sweeps
from .time_limit import TimeLimit, paused_time_limit
from .trials import replacing
from .verdicts import Verdicts

Ran = tuple[Result | None, list[pytest.TestReport]]


class Session:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self.config = config
        is_replay = options.sweep and options.inject
        self.setup = prepare(replace(options, fail_under=None) if is_replay else options, config.rootpath)
        self.observer = Observer(config, activate(options, self.setup.device), self.setup.hooks, options)
        self.verdicts = Verdicts(config, self.setup)
        self._sweeping = Sweeps(config, self.setup, self.observer)
        self._unforeseen: Observation | None = None
        config.pluginmanager.register(TimeLimit())

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        report = yield
        for item in report.result:
            try:
                if isinstance(item, pytest.Item):
                    self._wishes(item)
            except FaultcudaError as error:
                return pytest.CollectReport(report.nodeid, "failed", f"{item.nodeid}: faultcuda: {error}", [])
        return report

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
    def pytest_runtest_protocol_of_any_test(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Any test may turn out to use `inject`, in a helper."""
        if self._takes_over(item):
            return (yield)
        with self.observer.observing(self._wishes(item)) as self._unforeseen:
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if (seen := self.observer.current) and seen is self._unforeseen and seen.run:
            self._unforeseen = None
            self.verdicts.conclude(self._judge(item, seen.run), self._wishes(item).accepted, [report])
        return report

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Hold a test's reports back until its teardown, when a leak shows, so that a finding can fail it."""
        if not self._takes_over(item):
            return None
        wishes = self._wishes(item)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        run = self._run_swept if self._sweeps(wishes) else self._run_isolated if self._isolates(wishes) else self._run
        result, reports = run(item, nextitem, wishes)
        if result:
            result.handlers = _coverage.merge()
            self.verdicts.conclude(result, wishes.accepted, reports)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_unconfigure(self) -> None:
        self._sweeping.close()

    def inspector(self) -> Inspector:
        return self.observer.inspector()

    def _wishes(self, item: pytest.Item) -> items.Wishes:
        """Read again when the test runs, since a conftest.py may add markers after collection."""
        return items.read_wishes(item, [] if self.setup.options.sweep else self.setup.specs)

    def _takes_over(self, item: pytest.Item) -> bool:
        wishes = self._wishes(item)
        return bool(self._sweeps(wishes) or wishes.specs or items.may_inject(item))

    def _sweeps(self, wishes: items.Wishes) -> bool:
        is_asked = self.setup.options.sweep or wishes.sweeping
        return bool(is_asked) and not wishes.is_marked and not self.config.option.setuponly

    def _isolates(self, wishes: items.Wishes) -> bool:
        if any(fault.needs_fresh_process for spec in wishes.specs for fault in spec.faults):
            return True
        return any(spec.isolate for spec in wishes.specs) and not self.config.option.usepdb

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None, wishes: items.Wishes) -> Ran:
        with self.observer.observing(wishes) as seen:
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        return self._judge(item, seen.run) if seen.run else None, reports

    def _run_isolated(self, item: pytest.Item, nextitem: pytest.Item | None, wishes: items.Wishes) -> Ran:
        """Here the test only goes through the motions, which applies its skip marks and ends the last one's scopes."""
        with replacing(item, setup=lambda: None, runtest=lambda: None, teardown=lambda: None):
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not reports[0].passed:
            return None, reports
        with paused_time_limit(item):
            run, theirs = run_isolated(item, self.setup)
        if not theirs and not run.ending:
            reports[1].outcome, reports[1].longrepr = (
                "failed",
                "\n".join(["faultcuda: no new process could run this test.", *run.notes]),
            )
        for report in theirs:
            report.nodeid = item.nodeid
        if theirs and not reports[-1].passed:
            theirs[-1] = reports[-1]
        return self._judge(item, run), theirs or reports

    def _run_swept(self, item: pytest.Item, nextitem: pytest.Item | None, wishes: items.Wishes) -> Ran:
        result = Result(item.nodeid, "", swept=True)
        try:
            with paused_time_limit(item):
                passes_only_once = self._sweeping.sweep(item, wishes, result)
        except KeyboardInterrupt:
            self.verdicts.keep_unfinished(result, wishes.accepted)
            raise
        # A replay ends with the same fault in this process, where a debugger can reach it.
        is_fatal = any(finding.kind in ("crash", "hang") for finding in result.findings)
        if (
            self.setup.specs
            and any(each.fault for each in result.findings)
            and (self.config.option.usepdb or not is_fatal)
        ):
            with self.observer.observing(wishes, [fault for spec in self.setup.specs for fault in spec.faults]):
                return result, runtestprotocol(item, log=False, nextitem=nextitem)
        checked, reports = self._run(item, nextitem, replace(wishes, specs=[]))
        if passes_only_once and outcome_of(reports) == "failed":
            result.notes.append("it passes only once, so its trials prove little. Keep its files in tmp_path.")
            for report in reports:
                report.outcome, report.longrepr = "passed", None
        result.outcome = outcome_of(reports)
        if checked and not result.trials:
            result.findings, result.fired, result.calls = checked.findings, checked.fired, checked.calls
        return result, reports

    def _judge(self, item: pytest.Item, run: Run) -> Result:
        setup = self.setup
        given = () if setup.options.sweep else setup.options.inject

        def replay(strict: bool) -> str:
            return replay_command(item, setup.options.replaying(setup.device, given, strict))

        findings = judge(setup.hooks, Trial(items.subject(item, setup.caches), run), replay)
        if len(item.session.items) > 1:
            # What is injected into a whole suite need not fire in every test. The gate sees that it fires in one.
            everywhere = {str(fault) for spec in setup.specs for fault in spec.faults}
            findings = [each for each in findings if each.kind != "not-fired" or each.fault not in everywhere]
        return summarize(item.nodeid, run, findings)
