"""Sweeping a test: choosing how its trials are isolated, and keeping faultcuda's own failures apart."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from faultcuda._compat.collector import collector_postponed
from faultcuda._compat.pytest_internals import is_expected_to_fail, is_skipped
from faultcuda._errors import FaultcudaError, InternalError, describe_failure
from faultcuda._errors.log import log
from faultcuda._isolation import FileGuard, FileLock, InheritedFiles, Workspace, descendants, open_files
from faultcuda._records import Call, Outcome, Result, Run
from faultcuda._runners.setup import Setup
from faultcuda._sweep import Budget, Progress, Request, Runner, Sweeper, count_untried, why_not_sweepable

from . import items
from .observer import Observer
from .real_run import RealRun
from .replay import replay_command
from .shared_fixtures import SharedFixtures
from .shares import Shares, Surveyed, closest_runner, made_once
from .sweep_settings import SweepSettings
from .threads import Threads
from .time_limit import paused_time_limit

if TYPE_CHECKING:
    from .workers import WorkerRunner


class Sweeps:
    def __init__(self, config: pytest.Config, setup: Setup, observer: Observer) -> None:
        self._config, self._setup, self._observer = config, setup, observer
        self._fixtures, self._threads = SharedFixtures(config), Threads(config)
        self._not_the_tests = open_files()
        self._swept_first_uses: set[object] = set()
        self._workers: WorkerRunner | None = None
        self._shares = Shares()
        self._budget = Budget(setup.options.budget)
        self._progress = self._new_progress(1)
        self._unreported = Result("", Outcome.UNKNOWN)
        """The survey's notes and failures, until a test's result can take them."""
        self._cleanup = ExitStack()
        self.close = self._cleanup.close
        if setup.options.sweep and not setup.options.inject:
            self._cleanup.enter_context(observer.shim.noting_first_calls())
        config.pluginmanager.register(self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._not_the_tests |= open_files()

    @contextmanager
    def taking_turns(self) -> Iterator[None]:
        """Put it around each test, so that no other xdist worker's trial changes a file meanwhile."""
        if lock := self._lock:
            lock.share()
        try:
            yield
        finally:
            if lock:
                lock.release()

    def survey(self, tests: list[pytest.Item], of_other_shards: list[pytest.Item]) -> None:
        """Find out which of these swept tests share their trials, and which sites await a budget. Call it first."""
        wanted = {item: settings for item in (*tests, *of_other_shards) if (settings := self._settings_to_survey(item))}
        quick = {item.nodeid for item, settings in wanted.items() if settings.options.depth == "quick"}
        own, surveyed = {item.nodeid for item in tests}, []
        wanted = {item: settings for item, settings in wanted.items() if item.nodeid in quick or item.nodeid in own}
        try:
            if len(wanted) > 1 and (folder := self._folder_of_xdist):
                name = f"faultcuda-survey-{vars(self._config)['workerinput']['testrunuid']}.json"
                surveyed = made_once(folder.with_name(name), partial(self._survey, wanted))
            elif len(wanted) > 1:
                surveyed = self._survey(wanted)
        except Exception as error:
            self._unreported.internal_errors.append(describe_failure(error, "the survey"))
        self._shares = Shares(each for each in surveyed if each.test in quick or (each.digest and not each.calls))
        self._budget.sharers = getattr(self._config, "workerinput", {}).get("workercount", 1)
        for each in surveyed if self._budget.is_set else ():
            self._budget.learn(dict(zip(each.example_sites, each.examples, strict=True)))
            if each.test in own and each.digest:
                self._budget.expect(each.test, each.sites if self._has_trials(each.test) else [], each.seconds)
        with_trials = sum(map(self._has_trials, own))
        self._progress = self._new_progress(max(with_trials, 1))

    def sweep(self, item: pytest.Item, marks: items.MarkSettings, result: Result) -> RealRun:
        """Fill the result."""
        from .trials import set_up_shared_fixtures  # What makes trials is imported only for a sweep.

        real_run, seen = RealRun(), self._shares.surveyed.get(item.nodeid)
        result.add_notes(self._unreported.notes)
        result.internal_errors += self._unreported.internal_errors
        self._unreported = Result("", Outcome.UNKNOWN)
        if is_expected_to_fail(item):
            result.notes.append("not swept: it is expected to fail")
            return real_run
        if seen and seen.is_clean and not self._has_trials(item.nodeid):
            result.calls, result.shares_with = seen.calls, self._shares.test_with_the_trials(item.nodeid)
            return real_run
        if self._has_trials(item.nodeid):
            self._progress.turn_to(item.nodeid)
        if not is_skipped(item) and self._budget.leaves_out(result):
            return real_run
        reports = set_up_shared_fixtures(item)
        real_run.failures = [report for report in reports if report.failed]
        if reports[0].passed:
            with _keeping_failures(result, real_run):
                real_run.contradiction = self._sweep(item, marks, result, partial(self._runner, item, marks, result))
        if seen and not seen.digest and result.trials:
            result.notes.append("it shares no trials, since it did not pass in the survey. log=PATH records why")
        if seen and seen.contradiction and result.outcome == Outcome.PASSED:
            real_run.contradiction = seen.contradiction[0], seen.contradiction[1]
        return real_run

    def relies_on_the_survey(self, item: pytest.Item) -> bool:
        return item.nodeid in self._shares.surveyed and not self._has_trials(item.nodeid)

    def sweep_if_new(self, item: pytest.Item, marks: items.MarkSettings, result: Result, calls: list[Call]) -> None:
        """Sweep a test after all, if its real run has reached a site that the survey saw in no test."""
        if not (calls := self._shares.calls_not_surveyed(item.nodeid, calls)):
            return
        with _keeping_failures(result, RealRun()), paused_time_limit(item):
            if self._shares.has_new_site(calls, SweepSettings.of(item, marks, self._setup)):
                del self._shares.surveyed[item.nodeid]
                result.shares_with, result.findings = "", []
                # In this process the real run has filled the caches, and has perhaps ended the shared fixtures.
                self._sweep(item, marks, result, partial(self._worker_for, item, result))

    def count_untried(self, item: pytest.Item, result: Result | None) -> None:
        """Count the calls that this process has made since the last test: in imports, fixtures and real runs."""
        calls = self._observer.shim.take_first_calls()
        if result and calls:
            judge = self._setup.judge(items.subject(item, ()))
            planned = {(each.call.stack_id, each.call.function) for each in result.attempts}
            unplanned = [call for call in calls if (call.stack_id, call.function) not in planned]
            count_untried(result, judge.mark(unplanned), judge, self._setup.scope)

    def _has_trials(self, test: str) -> bool:
        return self._shares.test_with_the_trials(test) == test or self._setup.gate.must_recheck(test)

    def _settings_to_survey(self, item: pytest.Item) -> SweepSettings | None:
        marks, options = items.read_marks(item, []), self._setup.options
        depth = marks.sweeping.overrides.get("depth", options.depth) if marks.sweeping else options.depth
        if (
            (depth == "quick" or options.budget)
            and not options.inject
            and not is_skipped(item)
            and not is_expected_to_fail(item)
        ):
            with suppress(FaultcudaError):  # The test's own sweep reports it.
                return SweepSettings.of(item, marks, self._setup)
        return None

    def _survey(self, wanted: dict[pytest.Item, SweepSettings]) -> list[Surveyed]:
        from .survey import ForkedSurvey, survey_order

        tests, progress = sorted(wanted, key=survey_order), self._new_progress(1)
        progress.turn_to("the survey", "test")
        known = set[str]() if self._budget.is_set else None
        limit, surveyed = self._setup.options.timeout or Request().limit, list[Surveyed]()
        with self.taking_turns(), ExitStack() as stack:
            stack.callback(progress.clear)
            if self._setup.device == "gpu" or self._threads.of_the_project():
                stack.callback(self._close_worker)
                runners = (self._worker_for(item, self._unreported, stack, is_one_run=True) for item in tests)
                runs = (runner.run(Request(limit=limit)) for runner in runners)
            else:
                workspace, guard = self._fork_workspace
                stack.callback(_take_notes, guard, self._unreported)
                runs = ForkedSurvey(tests, self._observer, workspace, guard, self._inherited_files(), limit).runs()
            for run in stack.enter_context(closing(runs)):
                progress(len(surveyed), len(tests))
                surveyed.append(Surveyed.of(run, wanted[tests[len(surveyed)]], known))
                details = surveyed[-1].digest or "\n".join([why_not_sweepable(run), *run.internal_errors])
                log.debug("%s: %s in the survey: %s", surveyed[-1].test, run.outcome, details)
                if self._budget.is_spent:
                    break
        return surveyed

    def _sweep(
        self, item: pytest.Item, marks: items.MarkSettings, result: Result, runner: Callable[[ExitStack], Runner]
    ) -> tuple[Run, Run] | None:
        """Return the contradiction, if there is one."""
        options, scope, judge, _ = SweepSettings.of(item, marks, self._setup)

        def replay(specs: tuple[str, ...], strict: bool) -> str:
            kept = options.replaying(self._setup.device, specs, strict)
            return replay_command(item, replace(kept, sweep=True, max_trials=None if specs else 1))

        with ExitStack() as stack:
            stack.callback(self._progress.clear)
            session = self._progress, result, self._budget, self._swept_first_uses
            sweeper = Sweeper(judge, runner(stack), options, scope, replay, *session)
            if not self._has_trials(item.nodeid) and (other := self._shares.test_with_the_trials(item.nodeid)):
                sweeper.sharing = lambda _: other
            sweeper.sweep()
            if self._workers:
                self._workers.pool.await_spares()
        return sweeper.contradiction

    def _runner(self, item: pytest.Item, marks: items.MarkSettings, result: Result, stack: ExitStack) -> Runner:
        obstacle = self._obstacle_to_forking(item)
        log.debug("%s: trials run in %s", item.nodeid, f"a worker, since {obstacle}" if obstacle else "forks")
        if obstacle:
            if self._setup.device == "sim":
                result.notes.append(f"its trials ran in another pytest process, which is slower, since {obstacle}")
            stack.enter_context(collector_postponed())  # Reading their records sets off many full collections.
            return self._worker_for(item, result, stack)
        seen = self._shares.surveyed.get(item.nodeid)
        if not (seen and seen.sites and self._has_trials(item.nodeid)):
            return self._forks_for(item, marks, result, stack)

        def as_is_warmer_and_colder() -> Iterator[Runner]:
            yield self._forks_for(item, marks, result, stack)
            yield self._forks_for(item, marks, result, stack, is_warm=True)
            yield self._worker_for(item, result, stack)

        return closest_runner(seen, SweepSettings.of(item, marks, self._setup), as_is_warmer_and_colder())

    def _worker_for(self, item: pytest.Item, result: Result, stack: ExitStack, is_one_run: bool = False) -> Runner:
        from .workers import WorkerRunner

        if not self._workers:
            runner = WorkerRunner(self._setup.device, self._new_workspace(), self._lock)
            self._workers = self._cleanup.enter_context(closing(runner))
        stack.callback(_take_notes, self._workers.pool.guard, result)
        return self._workers.turn_to(item, 1 if is_one_run else self._setup.options.jobs or 1)

    def _close_worker(self) -> None:
        if self._workers:
            self._workers.close()

    def _forks_for(
        self, item: pytest.Item, marks: items.MarkSettings, result: Result, stack: ExitStack, is_warm: bool = False
    ) -> Runner:
        """If `is_warm`, each fork begins by running the test once."""
        from .forks import ForkRunner, Forks
        from .trials import run_once

        self._observer.collect_if_pools_may_exist()
        home, guard = self._fork_workspace
        stack.callback(_take_notes, guard, result)

        def before_trial(workspace: Workspace) -> None:
            guard.watch(workspace.report_failure)
            if is_warm:
                run_once(item)

        # A program that a fixture has started may be writing to that fixture's folder.
        helpers = set(descendants(os.getpid())) - set(self._workers.pool.processes() if self._workers else ())
        files = self._inherited_files()
        jobs = self._setup.options.jobs or 1
        folders = (home.folder / f"job-{number}" for number in range(1, jobs))
        has_spare_core = 2 * jobs <= len(os.sched_getaffinity(0)) and not hasattr(self._config, "workerinput")
        test = item, marks, self._observer, self._fixtures
        forks = [
            Forks(*test, each, guard, files, partial(before_trial, each), has_spare_core)
            for each in (home, *map(Workspace, folders))
        ]
        runner = ForkRunner(forks, () if helpers else self._fixtures.folders)
        return stack.enter_context(closing(runner))

    def _inherited_files(self) -> InheritedFiles:
        return InheritedFiles(self._not_the_tests, self._lock.descriptors if self._lock else ())

    def _obstacle_to_forking(self, item: pytest.Item) -> str:
        if self._setup.device == "gpu":
            return "CUDA does not survive a fork"
        if threads := self._threads.of_the_project():
            return f"the thread {threads[0].name} would not survive a fork"
        if fixture := self._fixtures.with_a_channel(item):
            return f"the fixture {fixture} holds a pipe, a socket or shared memory"
        return ""

    @cached_property
    def _fork_workspace(self) -> tuple[Workspace, FileGuard]:
        workspace = self._new_workspace()
        return workspace, FileGuard(workspace.folder, self._lock)

    @cached_property
    def _folder_of_xdist(self) -> Path | None:
        """Each of xdist's local workers is given a temporary folder beside those of the others."""
        folder = self._config.option.basetemp
        return (
            Path(folder) if folder and hasattr(self._config, "workerinput") and Path(folder).parent.is_dir() else None
        )

    @cached_property
    def _lock(self) -> FileLock | None:
        folder = self._folder_of_xdist
        return self._cleanup.enter_context(closing(FileLock.beside(folder))) if folder else None

    def _new_workspace(self) -> Workspace:
        return self._cleanup.enter_context(closing(Workspace()))

    def _new_progress(self, tests: int) -> Progress:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")

        def write(text: str) -> None:
            if terminal:
                is_mid_line = text.endswith("\n") and self._config.get_terminal_writer().width_of_current_line
                terminal.write("\n" * bool(is_mid_line) + text, flush=True)

        return Progress(
            write, bool(terminal and terminal.isatty()) and not self._folder_of_xdist, tests, self._budget.deadline
        )


@contextmanager
def _keeping_failures(result: Result, real_run: RealRun) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, FaultcudaError) and not isinstance(error, InternalError):
            real_run.usage_error = str(error)
        else:
            result.internal_errors.append(describe_failure(error))


def _take_notes(guard: FileGuard, result: Result) -> None:
    result.add_notes(guard.notes)
    guard.notes.clear()
