"""A marked test in a fresh interpreter, which exits for real when the test is over."""

import json
from contextlib import closing
from typing import Any

import pytest

from .. import _coverage, _native
from .._isolation import Workspace
from .._records import Run
from .._setup import Setup
from .workers import REPORTS, WorkerProcess

DEFAULT_TIMEOUT = 60


def run_isolated(item: pytest.Item, setup: Setup) -> tuple[Run, list[Any]]:
    """What happened, and pytest's reports of it if the test got to its end."""
    with closing(Workspace()) as workspace:
        return _run(item, setup.device, workspace, setup.options.timeout or DEFAULT_TIMEOUT)


def _run(item: pytest.Item, device: str, workspace: Workspace, limit: float) -> tuple[Run, list[Any]]:
    path = workspace.folder / REPORTS
    worker = WorkerProcess(item, device, workspace)
    try:
        if not worker.await_start():
            return Run("could not start", notes=[workspace.last_output()]), []
        worker.send(item, None)
        worker.child.await_reply(limit)
        run, exit_code = workspace.read(), worker.child.exit_code()
        run.absorb(_native.read(workspace.folder))
        if exit_code != 0 or not run.outcome:
            workspace.explain(run, worker.child.pid, exit_code, limit)
    finally:
        worker.close(0)
    _coverage.collect(workspace.folder, faulted=True)
    revive = item.config.hook.pytest_report_from_serializable
    reports = json.loads(path.read_text()) if path.exists() else []
    for data in reports:
        if isinstance(data["longrepr"], list):  # A skip's place and reason, which pytest wants as a tuple.
            data["longrepr"] = tuple(data["longrepr"])
    return run, [revive(config=item.config, data=data) for data in reports]
