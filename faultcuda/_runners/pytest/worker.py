"""A pytest process that another one has started, to run tests on request."""

import atexit
import gc
import json
import os
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import pytest

from faultcuda._compat.pytest_internals import run_phases, tear_down_to
from faultcuda._faults import parse_spec
from faultcuda._frameworks import import_ahead
from faultcuda._intercept.python import Watch, watch_exit
from faultcuda._isolation import FileGuard, InheritedFiles, SetUpFiles, Workspace, open_files
from faultcuda._judging import load_plugins
from faultcuda._options import Options
from faultcuda._records import Outcome, Run, from_json
from faultcuda._runners.devices import activate
from faultcuda._sweep import Request

from . import items, line_coverage
from .forks import Forks
from .inspector import Inspector
from .observer import Observer
from .shared_fixtures import SharedFixtures
from .threads import Threads
from .trials import OwnProtocol, capture_output, run_trial, set_up_shared_fixtures, silence
from .worker_process import DONE, FORKS, REPORTS, Message, WorkerJob

_OVERRIDES = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "distload": False,
    "lf": False,
    "stepwise": False,
    "usepdb": False,
    "trace": False,
    "pyargs": False,
    "cacheclear": False,
    "basetemp": None,
    "xmlpath": None,
    "htmlpath": None,
    "log_file": os.devnull,
    "report_log": None,
}
_UNKNOWN_TEST = "a new process collects no test of this id. Make its id stable."


def _forget(parts_of_pytest: list[object]) -> None:
    """Python sets a module's globals to None before its owners die, if anything still holds it, as pytest would."""
    for part in parts_of_pytest:
        vars(part).clear()


class WorkerSession:
    def __init__(self, config: pytest.Config, options: Options, job: str) -> None:
        self._job = from_json(WorkerJob, job)
        self._workspace = Workspace(Path(self._job.folder))
        self._options = options
        self._items: dict[str, pytest.Item] = {}
        self._request: Request | None = None
        self._last: pytest.Item | None = None
        self._to_forget: list[object] = []
        atexit.register(_forget, self._to_forget)
        self.config = config
        shim = activate(options, self._job.device, self._workspace.folder)
        self.observer = Observer(config, shim, load_plugins(), options)
        self._fixtures, self._threads = SharedFixtures(config), Threads(config)
        self._locks = self._job.lock.descriptors if self._job.lock else []
        for descriptor in self._job.requests, self._job.replies, *self._locks:
            os.set_inheritable(descriptor, False)
        self._guard = FileGuard(Path(self._job.guard or self._job.folder), self._job.lock)
        self._set_up_files = SetUpFiles(self._workspace.folder)
        if self._job.guard:
            self._guard.set_up_files = self._set_up_files
            self._guard.watch(self._workspace.report_failure)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        vars(config.option).update(_OVERRIDES)
        config.args = [self._job.path]
        return (yield)

    def inspector(self) -> Inspector:
        return self.observer.inspector()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items[items.key(item)] = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not self._items:
            return True
        if self._job.is_spare:
            import_ahead()
            gc.collect()
            gc.freeze()  # Or its first trial would wait for a collection of all that it has imported.
        silence(self.config, self._workspace)
        self._can_fork = self.observer.shim.device.name == "sim" and not self._threads.of_the_project()
        self._journal = self._workspace.open_journal()
        self._guard.set_up_files = None
        self.config.pluginmanager.register(OwnProtocol(self._run))
        self._reply(FORKS if self._can_fork else DONE)
        with open(self._job.requests) as lines:
            self._serve(session, (from_json(Message, line) for line in takewhile(str.strip, lines)))
        return True

    def _serve(self, session: pytest.Session, messages: Iterable[Message]) -> None:
        for number, message in enumerate(messages):
            self._request = message.request
            if self._request and not number:
                capture_output(self.config, self._workspace)
            if item := self._items.get(message.test):
                self.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            else:
                self._journal(Run(Outcome.NOT_STARTED, notes=[_UNKNOWN_TEST]))
            if self._request is None:
                return
            self._reply(DONE)
        self._guard.next_trial(open_files())
        with suppress(Exception):
            tear_down_to(session, None)
        self._reply(DONE)

    def _run(self, item: pytest.Item) -> bool:
        if self._request is None:
            self._run_as_marked(item)
            return True
        try:
            (self._run_in_fork if self._can_fork else self._run_here)(item, self._request)
        except Exception as error:
            self._workspace.report_failure(error)
        return True

    def _run_here(self, item: pytest.Item, request: Request) -> None:
        self._guard.next_trial(open_files())
        if item is not self._last:
            with suppress(Exception):  # The parent's own teardown reports it.
                tear_down_to(item.session, item)
            self._guard.set_up_files = self._set_up_files
            set_up_shared_fixtures(item)
            self._guard.set_up_files, self._last = None, item
            self._guard.next_trial(open_files())
            self.observer.collect_if_pools_are_in_use()
        run_trial(item, items.read_marks(item, []), self.observer, request, self._workspace, self._journal)

    def _run_in_fork(self, item: pytest.Item, request: Request) -> None:
        """Fork before any fixture is set up, so that each trial has its own threads, pipes and sockets."""
        if item is not self._last:
            self.observer.collect_if_pools_may_exist()
            self._last = item
        files = InheritedFiles((), self._locks)

        def before_trial() -> None:
            self._guard.next_trial(files.writable)
            set_up_shared_fixtures(item)

        marks = items.read_marks(item, [])
        forks = Forks(item, marks, self.observer, self._fixtures, self._workspace, self._guard, files, before_trial)
        with closing(forks):
            run = forks.run(request)
        self._workspace.reset()
        self._journal(run)

    def _run_as_marked(self, item: pytest.Item) -> None:
        marks = items.read_marks(item, [] if self._options.sweep else list(map(parse_spec, self._options.inject)))
        with line_coverage.measuring("", self._workspace.folder), self.observer.observing(marks, journal=self._journal):
            reports = run_phases(item, None)
        data = [self.config.hook.pytest_report_to_serializable(config=self.config, report=report) for report in reports]
        (self._workspace.folder / REPORTS).write_text(json.dumps(data, default=repr))
        if marks.exit_faults:
            self._to_forget += [item.session, self.config, self.config.pluginmanager]
            watch_exit(Watch(self.observer.shim, journal=self._journal), marks.exit_faults)

    def _reply(self, reply: bytes) -> None:
        os.write(self._job.replies, reply)
