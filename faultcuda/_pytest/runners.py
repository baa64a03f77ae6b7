"""Isolated runs of a test, from the outside.

On the simulator each is a fork. CUDA does not survive one, so on a GPU they share a worker.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import pytest

from .. import _coverage, _native
from .._catalog import bindings
from .._isolation import Child, Snapshot, Workspace
from .._records import Run, to_json
from .._rules import parse_spec
from .._shim import hook_for
from .._sweep import Request, Runner
from . import items
from .observer import Observer
from .trials import capture_output, run_trial, set_up_wider_fixtures, silencer

DONE, FORKS = b".", b"f"
"""A worker's replies. It says FORKS, when it is ready, if it can fork for each trial."""
_ASKED_BY_THE_SHIM = ("cuCtxGetCurrent", "cuCtxGetDevice", "cudaGetLastError", "cuFuncGetName")
_START_LIMIT = 600
_GOODBYE_LIMIT = 5
_WORKER = os.path.join(os.path.dirname(__file__), "worker_main.py")


def other_threads() -> set[threading.Thread]:
    """Threads that Python did not start, such as xdist's, are not the test's."""
    return {
        each
        for each in threading.enumerate()
        if each is not threading.current_thread() and type(each).__name__ != "_DummyThread"
    }


def read_run(workspace: Workspace, child: Child, replied: bool, request: Request) -> Run:
    run = workspace.read()
    if not replied:
        if run.outcome:
            run.rerun = run.rerun or Run()
        (run.rerun or run).absorb(_native.read(workspace.folder))
        workspace.explain(run.rerun or run, child.pid, child.exit_code(), request.limit)
    return run


class ForkRunner(Runner):
    def __init__(
        self, item: pytest.Item, wishes: items.Wishes, observer: Observer, workspace: Workspace, sets_up: bool = False
    ) -> None:
        """With `sets_up`, each fork makes the wider-scoped fixtures for itself."""
        self._sets_up = sets_up
        import_module("faultcuda._sim.ptx")
        self._item, self._wishes, self._observer, self._workspace = item, wishes, observer, workspace
        self._silence = silencer(item.config, workspace)
        self._files = Snapshot(observer.wider_folders)
        self._dying: Child | None = None

    def run(self, request: Request) -> Run:
        workspace = self._workspace
        workspace.reset()
        workspace.clear_scratch()
        for spec in request.faults:
            parse_spec(spec)
        child = Child.fork(lambda: self._in_child(request))
        try:
            self.close()
            run = read_run(workspace, child, bool(child.await_reply(request.limit)), request)
        finally:
            # It is reaped during the next trial, since the kernel takes as long to clear it away as a trial lasts.
            child.kill()
            self._dying = child
            self._files.restore()
        _coverage.collect(workspace.folder, bool(request.faults))
        if not request.faults:
            self._warm_up(run)
        return run

    def close(self) -> None:
        if dying := self._dying:
            self._dying = None
            dying.reap()

    def _warm_up(self, control: Run) -> None:
        """Fill the caches here that each fork would otherwise fill for itself."""
        bindings.error_numbers()
        called = {*_ASKED_BY_THE_SHIM, *(each.call.function for each in control.reached)}
        for name in called & bindings.functions().keys():
            hook_for(self._observer.shim, name)
            bindings.output_count(name)

    def _in_child(self, request: Request) -> None:
        item, observer, workspace = self._item, self._observer, self._workspace
        observer.wider_fixtures.clear()
        self._silence()
        capture_output(item.config, workspace)
        journal = workspace.open_journal()
        if self._sets_up:
            set_up_wider_fixtures(item)
        run_trial(item, self._wishes, observer, request, workspace, journal)
        for tear_down in reversed(observer.wider_fixtures):
            with suppress(Exception):
                tear_down()


class WorkerProcess:
    """A pytest process with the user's command line, which has collected one file and waits for requests."""

    def __init__(self, item: pytest.Item, device: str, workspace: Workspace) -> None:
        config = item.config
        self.path = item.path
        self.workspace = workspace
        workspace.reset()
        workspace.clear_scratch()
        requests, self._requests = os.pipe()
        args = [*(["--no-cov"] if hasattr(config.option, "no_cov") else []), *map(str, config.invocation_params.args)]
        flags = vars(subprocess)["_args_from_interpreter_flags"]()
        environment = os.environ | _coverage.environment()

        def command(reply: int) -> list[str]:
            job = {
                "requests": requests,
                "replies": reply,
                "folder": str(workspace.folder),
                "device": device,
                "path": str(item.path),
            }
            environment["FAULTCUDA_WORKER"] = json.dumps(job)
            return [sys.executable, *flags, "-P", _WORKER, json.dumps([list(map(str, sys.path)), args])]

        with workspace.output.open("ab") as output:
            popen: dict[str, Any] = {"cwd": config.invocation_params.dir, "stdout": output, "stderr": output}
            self.child = Child.spawn(command, env=environment, pass_fds=[requests], **popen)
        os.close(requests)
        self.greeting = b""

    def await_start(self) -> bool:
        self.greeting = self.child.await_reply(_START_LIMIT)
        return bool(self.greeting)

    def send(self, item: pytest.Item, request: Request | None) -> None:
        """With no request, it runs the test as it is marked, and then exits for real."""
        self.workspace.reset()
        with suppress(BrokenPipeError):
            os.write(self._requests, f"{to_json({'test': items.key(item), 'request': request})}\n".encode())

    def close(self, patience: float = _GOODBYE_LIMIT) -> None:
        """It tears its fixtures down when the requests end."""
        os.close(self._requests)
        try:
            self.child.await_reply(patience)
        finally:
            self.child.reap()


class WorkerRunner(Runner):
    """Keeps a worker from test to test, and replaces it after a crash, a hang or a failed rerun."""

    def __init__(self, device: str, workspace: Workspace) -> None:
        self._device, self._workspace = device, workspace
        self._worker: WorkerProcess | None = None
        self._has_run: set[pytest.Item] = set()

    def turn_to(self, item: pytest.Item) -> "WorkerRunner":
        self._item, self._may_retry = item, True
        if self._worker and self._worker.path != item.path:
            self.close()
        self._start()
        return self

    def run(self, request: Request) -> Run:
        run = self._run(request)
        # An earlier fault may have changed the worker, though its rerun passed.
        if request.faults and request.start == "warm" and self._may_retry and not run.fired:
            self.close()
            run = self._run(request)
            self._may_retry = bool(run.fired)
        return run

    def _run(self, request: Request) -> Run:
        if request.start == "fresh" and not self.is_fresh:
            self.close()
        if request.start == "warm" and self._item not in self._has_run:
            self._run(Request())
        if not (worker := self._start()):
            return Run("could not start", notes=[self._workspace.last_output()])
        worker.send(self._item, replace(request, rerun_always=self.keeps_state))
        # A worker that forks keeps the time itself.
        replied = bool(worker.child.await_reply(request.limit + (0 if self.keeps_state else _START_LIMIT)))
        run = read_run(self._workspace, worker.child, replied, request)
        _coverage.collect(self._workspace.folder, bool(request.faults))
        if self.keeps_state:
            self._has_run.add(self._item)
            self.is_fresh = False
        if not replied or (self.keeps_state and (run.rerun is None or run.rerun.outcome != "passed")):
            self.close(_GOODBYE_LIMIT if replied else 0)
        return run

    def close(self, patience: float = _GOODBYE_LIMIT) -> None:
        self._has_run.clear()
        self.is_fresh = True
        if worker := self._worker:
            self._worker = None
            worker.close(patience)

    def _start(self) -> WorkerProcess | None:
        if self._worker is None:
            self._worker = worker = WorkerProcess(self._item, self._device, self._workspace)
            if not worker.await_start():
                self.close(0)
            self.keeps_state = worker.greeting != FORKS
        return self._worker
