"""Sweeping a test: choosing how its trials are isolated, and showing progress."""

import gc
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property

import pytest
from _pytest.skipping import evaluate_xfail_marks

from .._isolation import Workspace
from .._records import Result
from .._setup import Setup
from .._sweep import Progress, Runner, Sweeper
from . import items
from .forks import ForkRunner, other_threads
from .observer import Observer
from .replay import replay_command
from .trials import set_up_wider_fixtures
from .workers import WorkerRunner


class Sweeps:
    def __init__(self, config: pytest.Config, setup: Setup, observer: Observer) -> None:
        self._config, self._setup, self._observer = config, setup, observer
        self._threads_at_start = other_threads()
        self._swept_first_uses: set[object] = set()
        self._cleanup = ExitStack()
        self.close = self._cleanup.close

    def sweep(self, item: pytest.Item, wishes: items.Wishes, result: Result) -> bool:
        """Fill the result, and return whether the test passes only the first time that it runs."""
        setup = self._setup
        if _expects_failure(item):
            result.notes.append("not swept: it is expected to fail")
            return False
        if not set_up_wider_fixtures(item):
            return False
        options = replace(setup.options, **wishes.sweeping.overrides) if wishes.sweeping else setup.options
        subject = replace(items.subject(item, setup.caches), raises=wishes.sweeping.raises if wishes.sweeping else ())

        def replay(specs: tuple[str, ...], strict: bool) -> str:
            kept = options.replaying(setup.device, specs, strict)
            return replay_command(item, replace(kept, sweep=True, max_trials=None if specs else 1))

        with ExitStack() as stack:
            runner = self._runner(item, wishes, stack)
            progress = Progress(item.nodeid, self._show)
            sweeper = Sweeper(subject, runner, options, setup.hooks, replay, progress, result, self._swept_first_uses)
            sweeper.sweep()
        return sweeper.passes_only_once

    def _runner(self, item: pytest.Item, wishes: items.Wishes, stack: ExitStack) -> Runner:
        if self._setup.device == "gpu" or not other_threads() <= self._threads_at_start:
            return self._workers.turn_to(item)
        gc.collect(1)
        return stack.enter_context(closing(ForkRunner(item, wishes, self._observer, self._fork_workspace)))

    @cached_property
    def _workers(self) -> WorkerRunner:
        return self._cleanup.enter_context(closing(WorkerRunner(self._setup.device, self._new_workspace())))

    @cached_property
    def _fork_workspace(self) -> Workspace:
        return self._new_workspace()

    def _new_workspace(self) -> Workspace:
        return self._cleanup.enter_context(closing(Workspace()))

    def _show(self, line: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(line)
            terminal.flush()


def _expects_failure(item: pytest.Item) -> bool:
    """A condition that cannot be evaluated is for pytest to report."""
    try:
        return evaluate_xfail_marks(item) is not None
    except pytest.fail.Exception:
        return False
