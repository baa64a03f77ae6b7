"""A marked test in a fresh interpreter, which exits for real when the test is over."""

import json
from contextlib import closing
from typing import Any

import pytest

from faultcuda._compat.pytest_internals import replacing
from faultcuda._errors import describe_failure
from faultcuda._intercept import native as native_shim
from faultcuda._isolation import Workspace
from faultcuda._records import Outcome, Run
from faultcuda._runners.endings import describe_ending, last_words
from faultcuda._runners.setup import Setup

from . import line_coverage
from .time_limit import paused_time_limit
from .worker_process import REPORTS, START_LIMIT, WorkerJob, WorkerProcess

DEFAULT_TIMEOUT = 60


class IsolatedTest:
    def __init__(self, item: pytest.Item, setup: Setup) -> None:
        self._item, self._device, self._limit = item, setup.device, setup.options.timeout or DEFAULT_TIMEOUT
        self.run: Run | None = None
        self.reports: list[pytest.TestReport] = []
        """Those that the other process made, if the test got to its end."""

    def standing_in(self) -> Any:
        """Return a context in which pytest only goes through the motions, which applies the test's skip marks."""
        return replacing(self._item, setup=lambda: None, runtest=self._run_elsewhere, teardown=lambda: None)

    def _run_elsewhere(self) -> None:
        self.reports = []
        with paused_time_limit(self._item):
            try:
                with closing(Workspace()) as workspace:
                    self.run = run = self._run(workspace)
                    self.reports = self._read_reports(workspace)
            except Exception as error:
                self.run = run = Run(internal_errors=[describe_failure(error)])
        if not self.reports and not run.ending:
            pytest.fail("\n".join(["faultcuda: no new process could run this test.", *run.notes]), pytrace=False)
        # A plugin that reruns failed tests has to see that it failed. A debugger would find nothing here.
        if (failed := [each for each in self.reports if each.failed]) and not self._item.config.option.usepdb:
            pytest.fail(failed[0].longreprtext, pytrace=False)

    def _run(self, workspace: Workspace) -> Run:
        job = WorkerJob(str(self._item.path), self._device, str(workspace.folder))
        worker = WorkerProcess(self._item.config, job, workspace.close)
        try:
            if not worker.await_reply(START_LIMIT):
                return Run(Outcome.NOT_STARTED, notes=[last_words(workspace)])
            worker.send(self._item, None)
            worker.await_reply(self._limit)
            run = workspace.read()
            run.absorb(native_shim.read(workspace.folder))
            if worker.child.exit_code != 0 or not run.outcome:
                describe_ending(run, workspace, worker.child.pid, worker.child.exit_code, self._limit)
        finally:
            worker.close()
        line_coverage.collect(workspace.folder, faulted=True)
        return run

    def _read_reports(self, workspace: Workspace) -> list[pytest.TestReport]:
        path, config = workspace.folder / REPORTS, self._item.config
        reports = json.loads(path.read_text()) if path.exists() else []
        for data in reports:
            data["nodeid"] = self._item.nodeid
            if isinstance(data["longrepr"], list):  # A skip's place and reason, which pytest wants as a tuple.
                data["longrepr"] = tuple(data["longrepr"])
        return [config.hook.pytest_report_from_serializable(config=config, data=data) for data in reports]
