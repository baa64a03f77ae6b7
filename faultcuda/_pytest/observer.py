"""The shim's watch around the phases of a test."""

import gc
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pluggy
import pytest

from .._hooks import empty_pools
from .._options import Options
from .._records import Run
from .._rules import Fault
from .._shim import Shim, Watch
from .._stacks import record_exception
from . import doctests
from .inspector import Inspector
from .items import Wishes, own_code
from .wider import WiderFixtures

_WORST_FIRST = ("failed", "xfailed", "skipped", "xpassed", "passed")


def outcome_of(reports: list[pytest.TestReport]) -> str:
    outcomes = {
        ("xpassed" if each.passed else "xfailed") if hasattr(each, "wasxfail") else each.outcome for each in reports
    }
    return next(outcome for outcome in _WORST_FIRST if outcome in outcomes)


def _before_body(item: pytest.Item, act: Callable[[], object]) -> None:
    """To pytest, unittest's setUp is a part of the call."""
    case = getattr(item, "instance", None)
    if call_body := getattr(case, "_callTestMethod", None):
        vars(case)["_callTestMethod"] = lambda method: act() or call_body(method)
    else:
        act()


@dataclass
class Observation:
    watch: Watch
    wishes: Wishes
    caches: tuple[str, ...]
    until_teardown: ExitStack = field(default_factory=ExitStack)
    reports: list[pytest.TestReport] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)
    run: Run | None = None
    """Set once the test's own fixtures are gone, if faultcuda had any part in it."""


class Observer:
    """Its wrappers are the innermost, so that other plugins' doings are neither failed nor blamed."""

    def __init__(self, config: pytest.Config, shim: Shim, hooks: pluggy.PluginManager, options: Options) -> None:
        self.shim = shim
        self.current: Observation | None = None
        self.wider = WiderFixtures(config)
        self._hooks = hooks
        self._names_caches = bool(options.caches)
        shim.bounds.runner = vars(pluggy._callers)["_multicall"].__code__
        config.pluginmanager.register(self)

    @contextmanager
    def observing(
        self,
        wishes: Wishes,
        trial_faults: list[Fault] | None = None,
        journal: Callable[[Run], None] | None = None,
        caches: tuple[str, ...] = (),
    ) -> Iterator[Observation]:
        """A sweep's faults are armed from the set-up on, and a marker's from the body."""
        whole_stacks = trial_faults is not None or self._names_caches
        watch = Watch(self.shim, partial(empty_pools, self._hooks), journal, whole_stacks)
        self.current = observation = Observation(watch, wishes, caches)
        try:
            if wishes.specs:
                watch.engage()
            if trial_faults is not None:
                watch.arm_until(observation.until_teardown, trial_faults)
            yield observation
        finally:
            observation.until_teardown.close()
            self.current = None
            if Watch.current is watch:
                watch.close()
            if trial_faults is None:  # A trial's rerun has to meet what the trial left.
                self.shim.device.recover()

    def inspector(self) -> Inspector:
        assert self.current
        return Inspector(self.current.watch)

    def pytest_plugin_registered(self, plugin: object) -> None:
        """A conftest.py can hold faultcuda's hooks as well as pytest's."""
        hooks = self._hooks
        if not hooks.is_registered(plugin) and any(
            hooks.parse_hookimpl_opts(plugin, name) for name in vars(hooks.hook) if hasattr(plugin, name)
        ):
            hooks.register(plugin, f"pytest-{id(plugin)}")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        with self.current.watch.lasting() if self.current and fixturedef.scope != "function" else nullcontext():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        with self._hearing():
            yield

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if current := self.current:
            for mark in current.wishes.marks:
                mark.handled = True
                current.until_teardown.callback(setattr, mark, "handled", False)
            if current.wishes.specs:
                _before_body(item, partial(current.watch.arm_until, current.until_teardown, current.wishes.faults))
        with self._hearing(), self._hearing_own_threads(item):
            yield

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        current = self.current
        if current is None or current.run or not current.watch.engaged:
            with self._hearing():
                return (yield)
        try:
            with self._hearing():
                self._finish(item, current)
        except BaseException:
            yield
            raise
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if current := self.current:
            current.reports.append(report)
            log = current.watch.log
            if call.excinfo and not log.run.raised and current.watch.engaged:
                log.note(Run(raised=record_exception(doctests.first_error(call.excinfo.value))))
            if call.excinfo and current.watch.engaged and not current.run and gc.isenabled():
                # Or the collector would get to what only pytest's hold on the exception keeps alive.
                gc.disable()
                current.until_teardown.callback(gc.enable)
            if call.when == "teardown" and current.run:
                log.note(Run(outcome_of(current.reports), time.perf_counter() - current.started))
        return report

    def _hearing(self) -> Any:
        return self.current.watch.hearing_destructors() if self.current else nullcontext()

    @contextmanager
    def _hearing_own_threads(self, item: pytest.Item) -> Iterator[None]:
        """An error that ends a thread whose function the test defined has reached the test."""
        previous, current = threading.excepthook, self.current

        def hear(event: threading.ExceptHookArgs) -> None:
            if current and current.watch.engaged and event.exc_value and not current.watch.log.run.raised:
                raised, scopes = record_exception(event.exc_value), tuple(f"{c.co_qualname}." for c in own_code(item))
                if any(frame.function.startswith(scopes) for frame in raised.stack):
                    current.watch.log.note(Run(raised=raised))
            previous(event)

        threading.excepthook = hear
        try:
            yield
        finally:
            threading.excepthook = previous

    def _finish(self, item: Any, current: Observation) -> None:
        """Tear down the test's own fixtures, and count what is left before any wider one goes."""
        watch = current.watch
        watch.before_teardown()
        instance = getattr(item, "_instance", None)
        try:
            item.session._setupstate.teardown_exact(item.parent)
        except BaseException as error:
            if not watch.log.run.raised:
                watch.log.note(Run(raised=record_exception(error)))
            # The traceback is still needed, and holds whatever the fixture held.
            watch.log.uncountable = True
            raise
        finally:
            getattr(item, "funcargs", {}).clear()
            attributes = getattr(instance, "__dict__", {})
            attributes.update(dict.fromkeys(attributes))  # Its own destructor may look for them.
            doctests.drop_variables(item)
            # What is collected now cannot die at exit, where these faults wait for it.
            if not current.wishes.exit_faults:
                watch.collect(own_code(item).__contains__, current.caches)
            current.until_teardown.close()
            current.run = watch.close()
