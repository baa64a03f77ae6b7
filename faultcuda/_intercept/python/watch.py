"""Watching one test, block or program, and summing it up as a Run."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import CodeType
from typing import ClassVar

from faultcuda._catalog import KINDS
from faultcuda._errors import UsageError, describe_failure
from faultcuda._faults import Condition, Fault
from faultcuda._records import Call, Reached, Run
from faultcuda._records.python_frames import record_exception

from .armed import Armed
from .children import Children
from .garbage import drop_harness_references, let_threads_settle
from .ledger import call_of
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
        self._pool_adapters = empty_pools
        self._pools: dict[str, int] | None = None
        self._faults_before = len(shim.device.faults())
        shim.refresh()
        is_read_outside = shim.native and shim.native.is_in_command and self._outer[0] is None
        self._native = None if is_read_outside else shim.native
        self._is_read_outside = bool(is_read_outside)
        self._children: Children | None = None
        if self._native:
            self._native.begin(whole_stacks)

    @property
    def engaged(self) -> bool:
        """Whether faultcuda has any part in this run. Only then is it judged."""
        return self._pools is not None or bool(self.log.run.fired)

    def engage(self) -> None:
        if self._pools is None:
            self._children = Children(self.shim, self.log, is_read_outside=self._is_read_outside)
            self._pools = self._empty_pools()
            self.log.note(Run(context_before=self._context()))

    def arm(self, faults: Iterable[Fault]) -> list[Armed]:
        self.engage()
        self._empty_pools()
        return [self.shim.arm(fault) for fault in faults]

    def arm_until(self, scope: ExitStack, parts: Sequence[Fault | Condition]) -> None:
        scope.callback(self._disarm, self.arm(each for each in parts if isinstance(each, Fault)))
        for condition in (each for each in parts if isinstance(each, Condition)):
            if condition.name not in self.shim.conditions:
                raise UsageError(f"{condition} cannot be had on the device {self.shim.device.name}. Use device=sim.")
            self.log.note(Run(faults=[str(condition)]))
            scope.enter_context(self.shim.conditions[condition.name](condition, self.log))

    def _disarm(self, armed: Iterable[Armed]) -> None:
        for each in armed:
            self.shim.disarm(each)
            if each.log is self.log:
                self.log.note(Run(faults=[each.spec]))

    @contextmanager
    def lasting(self) -> Iterator[None]:
        """What is acquired in here outlives the test, and its calls are not the test's."""
        before = self._empty_pools() if self._pools is not None else {}
        try:
            with self.shim.lasting() as inner:
                yield
        finally:
            if inner.run.unmodelled or inner.run.internal_errors:
                self.shim.log.note(Run(unmodelled=inner.run.unmodelled, internal_errors=inner.run.internal_errors))
            if self._pools is not None:
                for name, used in self._empty_pools().items():
                    self._pools[name] = self._pools.get(name, 0) + used - before.get(name, 0)
                self.log.note(Run(context_before=self._context()))

    @contextmanager
    def hearing_destructors(self) -> Iterator[None]:
        previous = sys.unraisablehook

        def hear(event: "sys.UnraisableHookArgs") -> None:
            if self.engaged and event.exc_value:
                self.hear(event.exc_value, event.object)
            else:
                previous(event)

        sys.unraisablehook = hear
        try:
            yield
        finally:
            sys.unraisablehook = previous

    def hear(self, error: BaseException, destructor: object = None) -> None:
        """Record an exception that left a destructor. Cython gives a `__dealloc__` no frame, only its name."""
        raised = record_exception(error)
        if isinstance(destructor, str) and raised.stack:
            raised = replace(raised, stack=(*raised.stack[:-1], raised.stack[-1]._replace(function=destructor)))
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

        if self.log.run.raised or self.fired() or self.live() or self._pool_growth():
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
        own = [call_of(entry) for _, entry in shim.ledger.entries() if entry[3] is log]
        if shim.native:
            own = [call for call in own if shim.native.holds(call.resource, call.handle, uncounted=True)]
        own += self._native.survivors() if self._native else []
        refused = {(book.kind.name, handle) for book, handle in shim.refused.copy()}
        orphans = [call_of(entry) for entry in log.orphans or () if entry[3] is log]
        return [call for call in own if (call.resource, call.handle) not in refused] + orphans

    def calls(self) -> list[Call]:
        """The native shim keeps counts and no order, so its calls come last, stack by stack."""
        native = self._native.observe().reached if self._native else []
        own = [site.call for site in self.log.trace.copy() if not site.origin.is_hidden]
        return own + [each.call for each in native for _ in range(each.count)]

    def fired(self) -> list[Call]:
        native = self._native.observe().fired if self._native else []
        return [firing.call for firing in (*self.log.run.fired, *native)]

    def flush(self) -> None:
        """Sum up the calls that were made since the last time."""
        log = self.log
        sites = [log.trace.popleft().origin for _ in range(len(log.trace))]
        later = Counter(sites[log.calls_to_fault :]) if log.calls_to_fault is not None else Counter()
        log.calls_to_fault = log.calls_to_fault and 0
        reached = [
            Reached(site.call, count, site.released_from.call.stack if site.released_from else (), later[site])
            for site, count in Counter(sites).items()
            if not site.is_hidden
        ]
        log.note(Run(reached=reached, retired=[log.retired.popleft() for _ in range(len(log.retired))]))

    def sum_up(self) -> None:
        shim, log = self.shim, self.log
        part = self._native.observe() if self._native else Run()
        if self._children:
            part.absorb(self._children.read())
        part.survivors = self.live()
        part.pool_growth = self._pool_growth()
        part.pool_survivors = [call for pool, _ in part.pool_growth for call in self._survivors_in(pool)]
        part.timeline += log.take_timeline() if log.run.fired or part.fired else []
        part.late_releases += map(call_of, log.late)
        part.open_captures += [site.call for site in shim.captures.values()]
        part.notes += shim.device.faults()[self._faults_before :]
        part.left_error = self._last_error() if log.run.fired or part.fired else ""
        log.note(part)
        self.flush()
        if self._native:
            # What its trace holds from here on is what no journal has.
            self._native.begin(log.whole_stacks)

    def close(self) -> Run:
        """Stop watching. An engaged watch leaves the device as a run without faults would have."""
        if self.engaged:
            self.sum_up()
            self.shim.settle()
        if self._children:
            self._children.close()
            self._children = None
        self.log.trace.clear()
        Watch.current, self.shim.log = self._outer
        self.shim.refresh()
        return self.log.run

    def _empty_pools(self) -> dict[str, int]:
        try:
            in_use, further = self.shim.aside(self._pool_adapters), self.shim.further_bytes
            return {name: used + further.get(name, int)() for name, used in in_use.items()}
        except Exception as error:
            if not self.log.run.internal_errors:
                self.log.note(Run(internal_errors=[describe_failure(error, "a pool adapter")]))
            return {}

    def _pool_growth(self) -> list[tuple[str, int]]:
        if self._pools is None:
            return []
        growth = ((name, used - self._pools.get(name, 0)) for name, used in self._empty_pools().items())
        return [(name, size) for name, size in growth if size > 0]

    def _survivors_in(self, pool: str) -> list[Call]:
        by_stack: dict[str, Call] = {}
        if self._native and pool in self.shim.blocks_in_use:
            for call in self._native.requests_at(self.shim.aside(self.shim.blocks_in_use[pool])):
                size = by_stack[call.stack_id].size if call.stack_id in by_stack else 0
                by_stack[call.stack_id] = replace(call, resource=pool, size=size + call.size)
        return list(by_stack.values())

    def _last_error(self) -> str:
        if last := getattr(self.shim.injected, "last", None):
            return str(last[0].name)
        return self.shim.native.last_error() if self.shim.native else ""

    def _context(self) -> str:
        shim = self.shim
        context = shim.device.context()
        if entry := shim.ledger.books[KINDS["context"]].live.get(context):
            return f"a context from {entry[0].call.function} ({entry[0].call.stack_id})"
        return f"device {int(shim.device.ask('cuCtxGetDevice') or 0)}" if context else ""
