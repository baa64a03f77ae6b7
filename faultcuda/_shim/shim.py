"""The state that all wrapped functions share, kept as CUDA would keep it."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._catalog import Error, Function, Kind
from .._native import Native
from .._records import Firing
from .._rules import Fault
from .armed import Armed, LocalTally, Tally
from .device import Device
from .joining import joined
from .ledger import Book, Ledger
from .log import Log
from .sites import Bounds, Site

T = TypeVar("T")


class _Thread(threading.local):
    context = 0
    aside = False
    """Whether its calls are faultcuda's doing, and so are neither shown nor failed."""


class _Errors:
    """The numbers of the sticky error, and of one from a launch that no synchronizing call has shown yet."""

    sticky = pending = 0


class Shim:
    def __init__(self, device: Device, native: Native | None) -> None:
        self.native = native
        self.device = joined(device, native) if native else device
        self.errors = native.errors if native else _Errors()
        self.ledger = Ledger()
        self.bounds = Bounds()
        self.log = Log(traced=False)
        self.thread = _Thread()
        self.armed: list[Armed] = []
        self.is_alert = False
        """Whether any call may need more than its own faults: a sticky error can strike, or each must report."""
        self.calm: set[Function] = set()
        """The functions that have been found to need no look at faults, as things stand."""
        self.after_call: Callable[[], None] | None = None
        self.runtime_started = False
        self.injected = threading.local()
        """`last` is a thread's last error where the shim made it: the error, its firing and its place in the trace."""
        self.captures: dict[int, Site] = {}
        self.given_graphs: dict[int, int] = {}
        """By stream, the graph that its latest capture was begun into."""
        self.refused: dict[tuple[Book, int], tuple[str, tuple[int, ...]]] = {}
        self.charges: dict[tuple[Kind, int], list[Tally]] = {}
        self.collecting: int | None = None
        """The thread that the cycle collector is running on."""
        self._asides = 0
        self._is_lasting = False
        self._suspects: dict[Function, list[Armed]] = {}
        gc.callbacks.append(self._on_collection)

    def arm(self, fault: Fault) -> Armed:
        armed = Armed(fault, self.native.arm(fault) if self.native else LocalTally(), self.log)
        self.armed = [*self.armed, armed]
        self.refresh()
        return armed

    def disarm(self, armed: Armed) -> None:
        self.armed = [each for each in self.armed if each is not armed]
        if self.native:
            self.native.disarm(armed.tally)
        self.refresh()

    def suspects(self, function: Function) -> list[Armed]:
        """The armed faults that can fail a function. The runtime initializes inside whichever call comes first."""
        suspects = self._suspects
        if function not in suspects:
            starts = function.is_runtime and function.can_fail
            suspects[function] = [
                armed
                for armed in self.armed
                if not self._is_lasting and (armed.fault.covers(function) or (starts and armed.fault.calls == "init"))
            ]
        return suspects[function]

    def refresh(self) -> None:
        self._suspects = {}
        may_stick = self.errors.sticky or self.errors.pending or any(each.fault.error.sticky for each in self.armed)
        self.is_alert = bool(may_stick or self.after_call or self._asides) and not self._is_lasting
        self.calm = set()
        self.bounds.whole = self.log.whole_stacks or any(armed.needs_whole_stacks for armed in self.armed)

    def aside(self, function: Callable[[], T]) -> T:
        """Call it on faultcuda's behalf. Other threads' calls stay watched."""
        outer, self.thread.aside = self.thread.aside, True
        self._asides += 1
        self.refresh()
        try:
            return self.native.quietly(function)() if self.native else function()
        finally:
            self.thread.aside = outer
            self._asides -= 1
            self.refresh()

    @contextmanager
    def lasting(self) -> Iterator[Log]:
        """In here no thread's calls are failed, and they go to a log of their own."""
        outer = self.log, self._is_lasting
        self._switch(Log(traced=False), True)
        try:
            yield self.log
        finally:
            self._switch(*outer)

    def is_held_natively(self, kind: Kind, handle: int) -> bool:
        """Native code can acquire what Python releases."""
        return self.native is not None and self.native.holds(kind.name, handle)

    def set_last_error(self, error: Error, firing: Firing | None = None) -> None:
        self.injected.last = (error, firing, len(self.log.trace))

    def settle(self) -> None:
        """Undo what faults left behind, so that none of it reaches the next test."""
        self.errors.sticky = self.errors.pending = 0
        self.injected = threading.local()
        if self.native:
            self.native.settle()
        while self.captures:
            self.device.end_capture(self.captures.popitem()[0])
        while self.refused:
            (book, handle), (name, args) = self.refused.popitem()
            if book.release(handle, None) or self.is_held_natively(book.kind, handle):
                self.device.ask(name, *args)
        if self.runtime_started:
            self.device.ask("cudaGetLastError")
        self.refresh()

    def _switch(self, log: Log, is_lasting: bool) -> None:
        self.log, self._is_lasting = log, is_lasting
        if self.native:
            self.native.lasting(is_lasting)
        self.refresh()

    def _on_collection(self, phase: str, _: dict[str, Any]) -> None:
        starting = phase == "start"
        self.collecting = threading.get_ident() if starting else None
        self.bounds.collector = sys._getframe().f_back if starting else None
