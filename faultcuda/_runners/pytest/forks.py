"""Trials on the simulator: each is a fork."""

import faulthandler
import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

from faultcuda._catalog import bindings
from faultcuda._faults import parse_spec
from faultcuda._intercept.native import described_stacks
from faultcuda._intercept.python import hook_for
from faultcuda._isolation import FileGuard, InheritedFiles, Keeper, Launcher, Workspace
from faultcuda._records import Run
from faultcuda._runners.endings import read_trial
from faultcuda._sweep import Request, Runner

from . import line_coverage
from .items import MarkSettings
from .observer import Observer
from .shared_fixtures import SharedFixtures
from .trials import capture_output, run_trial, silence

_ASKED_BY_THE_SHIM = ("cuCtxGetCurrent", "cuCtxGetDevice", "cudaGetLastError", "cuFuncGetName")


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

    _called: set[str] = field(default_factory=set)
    """The functions that the last run without faults called."""

    @cached_property
    def keeper(self) -> Keeper:
        import_module("faultcuda._sim.ptx")
        gc.collect(1)
        return Keeper(self._start, self._after_parent)

    def run(self, request: Request) -> Run:
        self.workspace.reset()
        self.workspace.clear_scratch()
        child = self.keeper.start((request, self._called))
        try:
            replied = bool(child.await_reply(request.limit, self.guard.was_held_up))
            run = read_trial(self.workspace, child, replied, request.limit)
        finally:
            child.end()
        self._called = set() if request.faults else {*_ASKED_BY_THE_SHIM, *(each.call.function for each in run.reached)}
        self._warm_up(self._called)
        described_stacks.take_over(self.workspace.folder, is_last=False)
        return run

    def close(self) -> None:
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

    def _start(self, launch: Launcher, order: tuple[Request, set[str]]) -> int:
        request, functions = order
        self._warm_up(functions)
        described_stacks.take_over(self.workspace.folder, is_last=True)
        for spec in request.faults:
            parse_spec(spec)
        return launch.fork(lambda: self._in_fork(request))

    def _after_parent(self) -> None:
        self.guard.undo()
        self.workspace.close()

    def _in_fork(self, request: Request) -> None:
        config, workspace = self.item.config, self.workspace
        try:
            self.fixtures.disown()
            self.files.detach()
            silence(config, workspace)
            capture_output(config, workspace)
            if native := self.observer.shim.native:
                faulthandler.disable()  # The journal enables it again, in front of the shim's own handlers.
                native.keep_in(workspace.folder)  # If native code crashes, only its trace shows that the fault fired.
            journal = workspace.open_journal()
            self.before_trial()
            run_trial(self.item, self.marks, self.observer, request, workspace, journal)
            described_stacks.hand_over(workspace.folder)
            self.fixtures.tear_down()
        except Exception as error:
            workspace.report_failure(error)


class ForkRunner(Runner):
    def __init__(self, forks: Forks, folders: Iterable[Path]) -> None:
        """The folders are put back after each trial, even if native code has changed them."""
        self._forks, self._folders = forks, list(folders)

    def run(self, request: Request) -> Run:
        forks = self._forks
        with forks.guard.undoing(forks.files.writable, self._folders, forks.keeper.processes):
            run = forks.run(request)
        line_coverage.collect(forks.workspace.folder, bool(request.faults))
        return run
