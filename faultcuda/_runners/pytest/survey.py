"""The survey of `depth=quick`: each test runs once without faults, isolated, to show which calls it makes."""

import gc
import os
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import pytest

from faultcuda._compat.pytest_internals import tear_down_to, without_tracebacks
from faultcuda._frameworks import import_ahead
from faultcuda._isolation import FileGuard, InheritedFiles, Keeper, Workspace
from faultcuda._options import SESSION
from faultcuda._records import Outcome, Run, from_json, to_json
from faultcuda._runners.endings import describe_ending

from . import items
from .observer import Observer
from .random_seeds import rewind_seeds
from .trials import OwnProtocol, capture_output, run_once, set_up_shared_fixtures, silence

_RUNS = "survey"


def survey_order(item: pytest.Item) -> tuple[object, ...]:
    """Return a sort key that is near to pytest's usual order, whatever order the tests are in now."""
    indices = _parameter_indices(item)
    shared = [indices[name] for name in items.shared_fixtures(item) if name in indices]
    scope = item.parent.nodeid if item.parent else ""
    return item.path.parts, shared, scope, item.location[1] or 0, list(indices.values()), item.nodeid


@dataclass
class ForkedSurvey:
    """One fork runs all the tests. If one of them crashes or hangs, a new fork goes on from the next."""

    tests: list[pytest.Item]
    observer: Observer
    workspace: Workspace
    guard: FileGuard
    files: InheritedFiles
    limit: float
    """The seconds that one test may take."""

    _last: object = None
    """The shared fixtures of the previous test."""

    def runs(self) -> Generator[Run, None, None]:
        """Yield a run for each test."""
        import_ahead()
        keeper = Keeper(
            lambda launch, first: launch.fork(lambda: self._in_fork(first, launch.replies)), self._after_parent
        )
        with closing(keeper):
            done = 0
            while done < len(self.tests):
                runs = self._runs_of_one_fork(keeper, done)
                with self.guard.undoing(self.files.writable, (), keeper.processes), closing(runs):
                    for run in runs:
                        done += 1
                        yield run

    def _runs_of_one_fork(self, keeper: Keeper, first: int) -> Generator[Run, None, None]:
        self.workspace.reset()
        self.workspace.clear_scratch()
        with (self.workspace.folder / _RUNS).open("w+b") as lines:
            child = keeper.start(first)
            try:
                for _ in self.tests[first:]:
                    if not child.await_reply(self.limit, self.guard.was_held_up):
                        ended = Run(internal_errors=self.workspace.read().internal_errors)
                        describe_ending(ended, self.workspace, child.pid, child.exit_code, self.limit)
                        yield ended
                        return
                    child.restart_clock()
                    yield from_json(Run, lines.readline())
                child.await_reply(self.limit, self.guard.was_held_up)  # The shared fixtures are torn down.
            finally:
                child.end()

    def _after_parent(self) -> None:
        self.guard.undo()
        self.workspace.close()

    def _in_fork(self, first: int, replies: int) -> None:
        try:
            self._run_from(first, replies)
        except Exception as error:
            self.workspace.report_failure(error)
            raise

    def _run_from(self, first: int, replies: int) -> None:
        session, workspace = self.tests[0].session, self.workspace
        manager = session.config.pluginmanager
        self.files.detach()
        silence(session.config, workspace)
        capture_output(session.config, workspace)
        workspace.open_journal()
        self.guard.watch(workspace.report_failure)
        pid = os.getpid()

        def report(item: pytest.Item) -> bool:
            run = self._run(item)
            if os.getpid() == pid:
                lines.write(f"{to_json({name: value for name, value in vars(run).items() if value})}\n")
                lines.flush()
                os.write(replies, b".")
            return True

        manager.register(OwnProtocol(report))
        protocol = manager.subset_hook_caller("pytest_runtest_protocol", [manager.get_plugin(SESSION)])
        with (workspace.folder / _RUNS).open("a") as lines:
            for item in self.tests[first:]:
                protocol(item=item, nextitem=None)
        with suppress(Exception):  # The real run reports it.
            tear_down_to(session, None)

    def _run(self, item: pytest.Item) -> Run:
        with suppress(Exception):
            tear_down_to(item.session, item)
        indices = _parameter_indices(item)
        needs = item.parent, {name: indices.get(name) for name in items.shared_fixtures(item)}
        if needs != self._last and needs[1]:
            set_up_shared_fixtures(item)
        self._last = needs
        run = self._observe(item)
        return replace(run, rerun=self._observe(item)) if run.outcome == Outcome.FAILED else run

    def _observe(self, item: pytest.Item) -> Run:
        rewind_seeds(item)
        gc.freeze()
        with without_tracebacks(item), self.observer.observing(items.read_marks(item, []), []) as seen:
            run_once(item)
        self.observer.shim.device.recover()
        return seen.watch.log.run


def _parameter_indices(item: pytest.Item) -> dict[str, int]:
    return getattr(getattr(item, "callspec", None), "indices", {})
