"""Watching one test, block or program, and summing it up as a Run."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import ClassVar

from .._catalog import KINDS
from .._records import Call, Reached, Run
from .._rules import Fault
from .._stacks import record_exception
from .armed import Armed
from .garbage import drop_harness_references, let_threads_settle
from .ledger import describe
from .log import Log
from .shim import Shim


class Watch:
    current: ClassVar["Watch | None"] = None

    def __init__(
        self,
        shim: Shim,
        empty_pools: Callable[[], dict[str, int]] = dict,
        journal: Callable[[Run], None] | None = None,
        whole_stacks: bool = False,
    ) -> None:
        self.shim = shim
        self.log = Log(journal, whole_stacks=whole_stacks)
        self._outer = Watch.current, shim.log
        Watch.current, shim.log = self, self.log
        self._empty_pools = empty_pools
        self._pools: dict[str, int] | None = None
        self._faults_before = len(shim.device.faults())
        shim.refresh()
        if shim.native:
            shim.native.begin(whole_stacks)

    @property
    def engaged(self) -> bool:
        """Whether faultcuda has any part in this run. Only then is it judged."""
        return self._pools is not None or bool(self.log.run.fired)

    def engage(self) -> None:
        if self._pools is None:
            self._pools = self._empty_pools()
            self.log.note(Run(context_before=self._context()))

    def arm(self, faults: Iterable[Fault]) -> list[Armed]:
        self.engage()
        self._empty_pools()
        return [self.shim.arm(fault) for fault in faults]

    def arm_until(self, scope: ExitStack, faults: Iterable[Fault]) -> None:
        scope.callback(self._disarm, self.arm(faults))

    def _disarm(self, armed: Iterable[Armed]) -> None:
        for each in armed:
            self.shim.disarm(each)
            if each.log is self.log:
                self.log.note(Run(faults=[each.spec]))

    @contextmanager
    def lasting(self) -> Iterator[None]:
        """What is acquired in here outlives the test, and its calls are not the test's."""
        shim = self.shim
        before = self._empty_pools() if self._pools is not None else {}
        outer, shim.log = shim.log, Log(traced=False)
        if shim.native:
            shim.native.lasting(True)
        try:
            yield
        finally:
            inner, shim.log = shim.log, outer
            if shim.native:
                shim.native.lasting(outer is not self.log)
            if inner.run.unmodelled:
                outer.note(Run(unmodelled=inner.run.unmodelled))
            if self._pools is not None:
                for name, used in self._empty_pools().items():
                    self._pools[name] = self._pools.get(name, 0) + used - before.get(name, 0)
                self.log.note(Run(context_before=self._context()))

    @contextmanager
    def hearing_destructors(self) -> Iterator[None]:
        previous = sys.unraisablehook

        def hear(event: "sys.UnraisableHookArgs") -> None:
            if self.engaged and event.exc_value:
                self.hear(event.exc_value)
            else:
                previous(event)

        sys.unraisablehook = hear
        try:
            yield
        finally:
            sys.unraisablehook = previous

    def hear(self, error: BaseException) -> None:
        """Record an exception that left a destructor."""
        raised = record_exception(error)
        if raised not in self.log.run.unraisable:
            self.log.note(Run(unraisable=[raised]))

    def before_teardown(self) -> None:
        self.log.orphans = []
        switch = self.log.context_switch
        self.log.note(Run(context_after=self._context(), context_switch=switch.call if switch else None))

    def collect(self, is_test_code: Callable[[CodeType], bool], expected: Collection[str] = ()) -> None:
        """Give survivors every chance to be released, the cheapest first. `expected` are the stacks of caches."""

        def clean() -> bool:
            pools = self._pool_growth()
            return not pools and all(call.stack_id in expected or KINDS[call.resource].lasting for call in self.live())

        if self.live() or self._pool_growth():
            drop_harness_references(is_test_code)
            gc.collect()
        let_threads_settle(clean)
        if not clean():
            gc.unfreeze()
            drop_harness_references(is_test_code)
            gc.collect()

    def live(self) -> list[Call]:
        """What this watch acquired and has not released."""
        shim, log = self.shim, self.log
        if log.uncountable:
            return []
        entries = [entry for book, entry in shim.ledger.entries() if (book, entry[1]) not in shim.refused]
        own = [describe(entry) for entry in (*entries, *(log.orphans or ())) if entry[3] is log]
        if shim.native is None:
            return own
        return [
            *(call for call in own if shim.native.holds(call.resource, call.handle)),
            *shim.native.observe().survivors,
        ]

    def calls(self) -> list[Call]:
        return [site.call for site in self.log.trace.copy()]

    def fired(self) -> list[Call]:
        native = self.shim.native.observe().fired if self.shim.native else []
        return [firing.call for firing in (*self.log.run.fired, *native)]

    def flush(self) -> None:
        """Sum up the calls that were made since the last time."""
        log = self.log
        counts = Counter([log.trace.popleft().origin for _ in range(len(log.trace))])
        reached = [Reached(s.call, n, s.released_from.call.stack if s.released_from else ()) for s, n in counts.items()]
        log.note(Run(reached=reached, retired=[log.retired.popleft() for _ in range(len(log.retired))]))

    def sum_up(self) -> None:
        shim, log = self.shim, self.log
        part = shim.native.observe() if shim.native else Run()
        part.survivors = self.live()
        part.pool_growth = self._pool_growth()
        part.timeline += log.take_timeline() if log.run.fired or part.fired else []
        part.late_releases += map(describe, log.late)
        part.open_captures += [site.call for site in shim.captures.values()]
        part.notes += shim.device.faults()[self._faults_before :]
        log.note(part)
        self.flush()

    def close(self) -> Run:
        """Stop watching. An engaged watch leaves the device as a run without faults would have."""
        if self.engaged:
            self.sum_up()
            self.shim.settle()
        self.log.trace.clear()
        Watch.current, self.shim.log = self._outer
        self.shim.refresh()
        return self.log.run

    def _pool_growth(self) -> list[tuple[str, int]]:
        if self._pools is None:
            return []
        growth = ((name, used - self._pools.get(name, 0)) for name, used in self._empty_pools().items())
        return [(name, size) for name, size in growth if size > 0]

    def _context(self) -> str:
        shim = self.shim
        context = shim.device.context()
        if entry := shim.ledger.books[KINDS["context"]].live.get(context):
            return f"a context from {entry[0].call.function} ({entry[0].call.stack_id})"
        return f"device {int(shim.device.ask('cuCtxGetDevice') or 0)}" if context else ""
