"""Isolated runs where a fork will not do, as on a GPU: the parent's side of a worker process."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from .. import _coverage
from .._isolation import Child, Workspace
from .._records import Run, to_json
from .._sweep import Request, Runner
from . import items

DONE, FORKS = b".", b"f"
"""A worker's replies. It says FORKS, when it is ready, if it can fork for each trial."""
REPORTS = "reports.json"
_START_LIMIT = 600
_GOODBYE_LIMIT = 5
_WORKER = os.path.join(os.path.dirname(__file__), "worker_main.py")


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
        run = self._workspace.read_trial(worker.child, replied, request.limit)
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
