"""A pytest process that another one has started, to run tests on request."""

import atexit
import gc
import json
import os
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .. import _coverage
from .._device import activate
from .._hooks import load_plugins
from .._isolation import Workspace, die_with_parent
from .._options import Options
from .._records import Run
from .._rules import parse_spec
from .._shim import Watch, watch_exit
from .._sweep import Request
from . import items
from .forks import ForkRunner, other_threads
from .inspector import Inspector
from .observer import Observer
from .trials import capture_output, run_trial, set_up_wider_fixtures, silencer
from .workers import DONE, FORKS, REPORTS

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
    "log_file": os.devnull,
    "report_log": None,
}


def _forget(parts_of_pytest: list[object]) -> None:
    """Python sets a module's globals to None before its owners die, if anything still holds it, as pytest would."""
    for part in parts_of_pytest:
        vars(part).clear()


class Worker:
    def __init__(self, config: pytest.Config, options: Options, job: str) -> None:
        die_with_parent()
        self._job = json.loads(job)
        self._workspace = Workspace(Path(self._job["folder"]))
        self._options = options
        self._items: dict[str, pytest.Item] = {}
        self._request: Request | None = None
        self._last: pytest.Item | None = None
        self._to_forget: list[object] = []
        atexit.register(_forget, self._to_forget)
        self.config = config
        shim = activate(options, self._job["device"], self._workspace.folder)
        self.observer = Observer(config, shim, load_plugins(), options)
        self._threads_at_start = other_threads()
        for name in "requests", "replies":
            os.set_inheritable(self._job[name], False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        vars(config.option).update(_OVERRIDES)
        config.args = [self._job["path"]]
        return (yield)

    def inspector(self) -> Inspector:
        return self.observer.inspector()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items[items.key(item)] = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not self._items:
            return True
        silencer(self.config, self._workspace)()
        self._forks = self.observer.shim.device.name == "sim" and other_threads() <= self._threads_at_start
        self._journal = self._workspace.open_journal()
        self._reply(FORKS if self._forks else DONE)
        with open(self._job["requests"]) as requests:
            self._serve(session, requests)
        return True

    def _serve(self, session: pytest.Session, requests: Iterable[str]) -> None:
        for number, line in enumerate(requests):
            message = json.loads(line)
            self._request = message["request"] and Request(**message["request"])
            if self._request and not number:
                capture_output(self.config, self._workspace)
            if item := self._items.get(message["test"]):
                self.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            else:
                self._journal(
                    Run("could not start", notes=["a new process collects no test of this id. Make its id stable."])
                )
            if self._request is None:
                return
            self._reply(DONE)
        with suppress(Exception):
            session._setupstate.teardown_exact(None)
        self._reply(DONE)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        if self._request is None:
            self._run_as_marked(item)
        elif self._forks:
            self._run_in_fork(item, self._request)
        else:
            if item is not self._last:
                item.session._setupstate.teardown_exact(item)
                set_up_wider_fixtures(item)
                self._last = item
            gc.collect()
            run_trial(item, items.read_wishes(item, []), self.observer, self._request, self._workspace, self._journal)
        return True

    def _run_in_fork(self, item: pytest.Item, request: Request) -> None:
        """Before any fixture, since their threads would not survive it."""
        runner = ForkRunner(item, items.read_wishes(item, []), self.observer, self._workspace, sets_up=True)
        try:
            run = runner.run(request)
        finally:
            runner.close()
        self._workspace.reset()
        self._journal(run)

    def _run_as_marked(self, item: pytest.Item) -> None:
        wishes = items.read_wishes(item, [] if self._options.sweep else list(map(parse_spec, self._options.inject)))
        with _coverage.measuring("", self._workspace.folder), self.observer.observing(wishes, journal=self._journal):
            reports = runtestprotocol(item, log=False, nextitem=None)
        data = [self.config.hook.pytest_report_to_serializable(config=self.config, report=report) for report in reports]
        (self._workspace.folder / REPORTS).write_text(json.dumps(data, default=repr))
        if wishes.exit_faults:
            self._to_forget += [item.session, self.config, self.config.pluginmanager]
            watch_exit(Watch(self.observer.shim, journal=self._journal), wishes.exit_faults)

    def _reply(self, reply: bytes) -> None:
        os.write(self._job["replies"], reply)
