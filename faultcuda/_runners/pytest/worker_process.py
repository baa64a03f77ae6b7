"""One worker process, from the outside."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from faultcuda._compat.cpython import interpreter_flags
from faultcuda._isolation import FileLock, Keeper, Launcher, Workspace
from faultcuda._options import WORKER
from faultcuda._records import to_json
from faultcuda._sweep import Request

from . import items, line_coverage

DONE, FORKS = b".", b"f"
"""A worker's replies. It says FORKS, when it is ready, if it can fork for each trial."""
REPORTS = "reports.json"
START_LIMIT = 600
_SCRIPT = os.path.join(os.path.dirname(__file__), "worker_main.py")


@dataclass(frozen=True)
class WorkerJob:
    """What a worker is told as it starts."""

    path: str
    """The file to collect."""
    device: str
    folder: str
    guard: str = ""
    """The folder of its FileGuard. With none, its changes to files stay."""
    lock: FileLock | None = None
    is_spare: bool = False
    """Whether nobody waits for it yet."""
    requests: int = 0
    replies: int = 0


@dataclass(frozen=True)
class Message:
    test: str
    request: Request | None
    """With none, the worker runs the test as it is marked, and then exits for real."""


class WorkerProcess:
    """A pytest process with the user's command line, which has collected one file and waits for requests."""

    def __init__(self, config: pytest.Config, job: WorkerJob, after_parent: Callable[[], None]) -> None:
        """Its keeper calls `after_parent` if this process is killed."""
        self.is_busy = True
        """Whether it owes a reply, as it does for good after a crash or a hang."""
        self.workspace = Workspace(Path(job.folder))
        self.workspace.reset()
        requests, self._requests = os.pipe()
        inherited = [requests, *(job.lock.descriptors if job.lock else ())]
        job = replace(job, requests=requests)
        self.keeper = Keeper(lambda launch, _: self._spawn(launch, config, job, inherited), after_parent, inherited)
        os.close(requests)
        self.child = self.keeper.start()

    def send(self, item: pytest.Item, request: Request | None) -> None:
        self.workspace.reset()
        self._write(to_json(Message(items.key(item), request)))

    def await_reply(self, limit: float, was_held_up: Callable[[], bool] = bool) -> bytes:
        reply = self.child.await_reply(limit, was_held_up)
        self.is_busy = not reply
        return reply

    def say_goodbye(self) -> None:
        """It tears its fixtures down, and replies."""
        self._write("")

    def close(self) -> None:
        os.close(self._requests)
        self.keeper.close()

    def _write(self, line: str) -> None:
        self.is_busy = True
        self.child.restart_clock()
        with suppress(BrokenPipeError):
            os.write(self._requests, f"{line}\n".encode())

    def _spawn(self, launch: Launcher, config: pytest.Config, job: WorkerJob, inherited: list[int]) -> int:
        args = [*(["--no-cov"] if hasattr(config.option, "no_cov") else []), *map(str, config.invocation_params.args)]
        given = json.dumps([list(map(str, sys.path)), args, job.device])
        command = [sys.executable, *interpreter_flags(), "-P", _SCRIPT, given]
        variables = line_coverage.environment() | {WORKER: to_json(replace(job, replies=launch.replies))}
        os.chdir(config.invocation_params.dir)
        return launch.spawn(command, os.environ | variables, [self.workspace.output] * 2, [launch.replies, *inherited])
