"""Trials on the simulator: each is a fork."""

import faulthandler
import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

from faultcuda._catalog import bindings
from faultcuda._faults import parse_spec
from faultcuda._frameworks import import_ahead
from faultcuda._intercept.python import hook_for
from faultcuda._isolation import Child, FileGuard, InheritedFiles, Keeper, Launcher, SpareForks, Workspace
from faultcuda._records import Run
from faultcuda._runners.endings import read_trial
from faultcuda._sweep import Request, Runner

from . import handover, line_coverage
from .items import MarkSettings
from .observer import Observer
from .shared_fixtures import SharedFixtures
from .trials import capture_output, run_trial, silence

_ASKED_BY_THE_SHIM = ("cuCtxGetCurrent", "cuCtxGetDevice", "cudaGetLastError", "cudaPeekAtLastError", "cuFuncGetName")
_YOUNG_COLLECTIONS = 50


@dataclass
class Forks:
    """Makes the trials of one test, each in a fork of this process as it is now."""

    item: pytest.Item
    marks: MarkSettings
    observer: Observer
    fixtures: SharedFixtures
    workspace: Workspace
    guard: FileGuard
    files: InheritedFiles
    before_trial: Callable[[], object]
    """It is called in each fork."""
    has_spare_core: bool = False

    _is_silent: bool = False
    _spares: SpareForks[Request] | None = None
    _called: set[str] = field(default_factory=set)
    """The functions that the last run without faults called."""

    @cached_property
    def keeper(self) -> Keeper:
        import_module("faultcuda._sim.ptx")
        import_ahead()
        # Collecting the young objects keeps Python from ever starting a whole collection by itself.
        gc.collect(2 if gc.get_count()[2] >= _YOUNG_COLLECTIONS else 1)
        return Keeper(self._start, self._after_parent)

    def run(self, request: Request) -> Run:
        with self.started(request) as child:
            return self.finish(child, request)

    @contextmanager
    def started(self, request: Request) -> Iterator[Child]:
        self.workspace.reset()
        self.workspace.clear_scratch()
        child = self.keeper.start((request, self._called, self.has_spare_core))
        try:
            yield child
        finally:
            child.end()

    def finish(self, child: Child, request: Request) -> Run:
        replied = bool(child.await_reply(request.limit, self.guard.was_held_up))
        run = read_trial(self.workspace, child, replied, request.limit)
        self._called = set() if request.faults else {*_ASKED_BY_THE_SHIM, *(each.call.function for each in run.reached)}
        self._warm_up(self._called)
        handover.take(self.workspace.folder, is_last=False)
        return run

    def processes(self) -> list[int]:
        return self.keeper.processes() if "keeper" in vars(self) else []

    def close(self) -> None:
        if "keeper" in vars(self):
            self.keeper.close()

    def _warm_up(self, functions: set[str]) -> None:
        """Fill the caches that each fork would otherwise fill for itself."""
        for name in functions & bindings.functions().keys():
            hook_for(self.observer.shim, name)
            bindings.prototype(name)
        if functions:
            bindings.error_numbers()
        if functions and (native := self.observer.shim.native):
            from faultcuda._sim.c.preparing import prepare

            native.send_registrations()
            for name in functions:
                prepare(name)

    def _start(self, launch: Launcher, order: tuple[Request, set[str], bool]) -> int:
        request, functions, has_spare_core = order
        if not self._is_silent:
            self.fixtures.disown()
            silence(self.item.config, self.workspace)
            self._is_silent = True
        self._warm_up(functions)
        has_news = handover.take(self.workspace.folder, is_last=True)
        for spec in request.faults:
            parse_spec(spec)
        if not has_spare_core:
            return launch.fork(lambda: self._in_fork(request))
        self._spares = self._spares or SpareForks(launch, self._in_fork)
        if has_news:
            self._spares.discard_spare()
        return self._spares.start(request, expects_another=bool(request.faults))

    def _after_parent(self) -> None:
        self.guard.undo()
        self.workspace.close()

    def _in_fork(self, request: Request) -> None:
        config, workspace = self.item.config, self.workspace
        try:
            self.files.detach()
            capture_output(config, workspace)
            if native := self.observer.shim.native:
                faulthandler.disable()  # The journal enables it again, in front of the shim's own handlers.
                native.keep_in(workspace.folder)  # If native code crashes, only its trace shows that the fault fired.
            journal = workspace.open_journal()
            self.before_trial()
            run_trial(self.item, self.marks, self.observer, request, workspace, journal)
            handover.leave(workspace.folder)
            self.fixtures.tear_down()
        except Exception as error:
            workspace.report_failure(error)


class ForkRunner(Runner):
    def __init__(self, forks: list[Forks], folders: Iterable[Path]) -> None:
        """There is one of `forks` for each job. The folders are put back after each trial, whatever changed them."""
        self._forks, self._folders, self._guard = forks, list(folders), forks[0].guard
        self._guard.has_undone = self._may_have_spares = False

    @property
    def most_at_once(self) -> int:  # type: ignore[override]
        """One, if the trials may change the same files."""
        return 1 if self._guard.has_undone or self._forks[0].files.writable else len(self._forks)

    def run_together(self, requests: list[Request]) -> list[Run]:
        runs = self._run(requests)
        has_missed = any(request.fails_calls and not run.fired for request, run in zip(requests, runs, strict=True))
        if has_missed and self._may_have_spares:
            # A native handler of forks, which nothing can see, may have run too early.
            for forks in self._forks:
                forks.has_spare_core = False
            runs = self._run(requests)
        self._may_have_spares = self._forks[0].has_spare_core and any(request.faults for request in requests)
        return runs

    def _run(self, requests: list[Request]) -> list[Run]:
        jobs = list(zip(self._forks, requests, strict=False))
        with self._guard.undoing(self._forks[0].files.writable, self._folders, self._processes), ExitStack() as stack:
            children = [stack.enter_context(forks.started(request)) for forks, request in jobs]
            runs = [forks.finish(child, request) for (forks, request), child in zip(jobs, children, strict=True)]
        for forks, request in jobs:
            line_coverage.collect(forks.workspace.folder, bool(request.faults))
        return runs

    def close(self) -> None:
        for forks in reversed(self._forks):
            forks.close()

    def _processes(self) -> list[int]:
        return [pid for forks in self._forks for pid in forks.processes()]
