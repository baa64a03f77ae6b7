"""The shim's watch around the phases of a test."""

import gc
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pluggy
import pytest

from faultcuda._compat import pytest_internals
from faultcuda._compat.pluggy_internals import hook_dispatcher
from faultcuda._faults import Condition, Fault
from faultcuda._frameworks import adapt_on_import
from faultcuda._intercept.python import Shim, Watch, collect_old_garbage
from faultcuda._judging import empty_pools
from faultcuda._options import Options
from faultcuda._records import Outcome, Raised, Run
from faultcuda._records.python_frames import record_exception
from faultcuda._runners.setup import adapters

from . import doctests
from .inspector import Inspector
from .items import MarkSettings, own_code
from .notices import Notices

_WORST_FIRST = (Outcome.FAILED, Outcome.XFAILED, Outcome.SKIPPED, Outcome.XPASSED, Outcome.PASSED)


def outcome_of(reports: list[pytest.TestReport]) -> Outcome:
    outcomes = {
        (Outcome.XPASSED if each.passed else Outcome.XFAILED) if hasattr(each, "wasxfail") else each.outcome
        for each in reports
    }
    return next((outcome for outcome in _WORST_FIRST if outcome in outcomes), Outcome.FAILED)


@dataclass
class Observation:
    watch: Watch
    settings: MarkSettings
    caches: tuple[str, ...]
    until_teardown: ExitStack = field(default_factory=ExitStack)
    reports: list[pytest.TestReport] = field(default_factory=list)
    exceptions: list[pytest.ExceptionInfo[BaseException]] = field(default_factory=list)
    raised: Raised | None = None
    """The first exception that the test did not catch."""
    started: float = field(default_factory=time.perf_counter)
    run: Run | None = None
    """Set once the test's own fixtures are gone, if faultcuda had any part in it."""


class Observer:
    """Its wrappers are the innermost, so that other plugins' doings are neither failed nor blamed."""

    def __init__(self, config: pytest.Config, shim: Shim, hooks: pluggy.PluginManager, options: Options) -> None:
        self.shim = shim
        self.current: Observation | None = None
        self._hooks = hooks
        self._names_caches = bool(options.caches)
        shim.bounds.runner = hook_dispatcher()
        self._notices = Notices(config)
        adapt_on_import(shim, adapters(hooks), self._notices.say)
        config.pluginmanager.register(self)

    @contextmanager
    def observing(
        self,
        settings: MarkSettings,
        trial_faults: list[Fault | Condition] | None = None,
        journal: Callable[[Run], None] | None = None,
        caches: tuple[str, ...] = (),
        whole_stacks: bool = False,
    ) -> Iterator[Observation]:
        """A sweep's faults are armed from the set-up on, and a marker's from the body."""
        whole_stacks |= trial_faults is not None or self._names_caches
        if settings.specs:
            self.collect_if_pools_are_in_use()
        watch = Watch(self.shim, partial(empty_pools, self._hooks), journal, whole_stacks)
        self.current = observation = Observation(watch, settings, caches)
        try:
            if settings.specs:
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

    def collect_if_pools_are_in_use(self) -> None:
        """A full collection takes long, so it is made only if old garbage could hide a leak."""
        with suppress(Exception):  # The watch reports an adapter that fails.
            if any(self.shim.aside(partial(empty_pools, self._hooks)).values()):
                collect_old_garbage()

    def collect_if_pools_may_exist(self) -> None:
        """Before a fork. To ask the pools would empty them, which the test's real run could notice."""
        has_plugins_pool = len(self._hooks.hook.faultcuda_empty_pools.get_hookimpls()) > 1
        if has_plugins_pool or any(package in sys.modules for package in adapters(self._hooks)):
            collect_old_garbage()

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
            adapt_on_import(self.shim, adapters(hooks), self._notices.say)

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
            for mark in current.settings.marks:
                mark.handled = True
                current.until_teardown.callback(setattr, mark, "handled", False)
            if current.settings.specs:
                arm = partial(current.watch.arm_until, current.until_teardown, current.settings.faults)
                # To pytest, unittest's setUp is a part of the call.
                if not pytest_internals.before_unittest_body(item, arm):
                    arm()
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
            if call.excinfo:
                current.raised = current.raised or record_exception(doctests.first_error(call.excinfo.value))
                if current.watch.engaged:
                    self._hear_failure(current, call.excinfo)
            if call.when == "teardown" and current.run:
                log.note(Run(outcome_of(current.reports), time.perf_counter() - current.started))
        return report

    def _hear_failure(self, current: Observation, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not current.watch.log.run.raised:
            current.watch.log.note(Run(raised=current.raised))
        if not current.run:
            current.exceptions.append(excinfo)
            if gc.isenabled():
                # Or the collector would get to what only pytest's hold on the exception keeps alive.
                gc.disable()
                current.until_teardown.callback(gc.enable)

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
        instance = pytest_internals.instance_of(item)
        try:
            pytest_internals.tear_down_to(item.session, item.parent)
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
            while current.exceptions:  # A plugin may keep them, as pytest-rerunfailures does.
                pytest_internals.detach(current.exceptions.pop())
            # What is collected now cannot die at exit, where these faults wait for it.
            if not current.settings.exit_faults:
                watch.collect(own_code(item).__contains__, current.caches)
            current.until_teardown.close()
            current.run = watch.close()
