"""The state that all wrapped functions share, kept as CUDA would keep it."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

from faultcuda._catalog import KINDS, PER_THREAD_STREAM, Error, Function, Kind, library_of
from faultcuda._faults import Condition, Fault, Twin
from faultcuda._intercept.native import Native
from faultcuda._records import Call, Firing

from .armed import Armed, LocalTally, Tally
from .device import Device, GraphMemory
from .ledger import Book, Entry, Ledger
from .ledger_sync import in_sync_with
from .log import Log
from .sites import Bounds, CallPath

T = TypeVar("T")


class OpenCapture(NamedTuple):
    call: Call
    """The one that began it."""
    stream: int
    graph: int
    """The graph that it was begun into, or 0."""
    context: int


def capture_key(stream: int) -> int:
    """Return a stream's key among the open captures. The per-thread handle means another stream in each thread."""
    return -threading.get_ident() if stream == PER_THREAD_STREAM else stream


class _ThreadState(threading.local):
    context: int | None = None
    """Its current context, or None if the device has to be asked."""
    aside = False
    """Whether its calls are faultcuda's doing, and so are neither shown nor failed."""


class _StickyErrors:
    """The numbers of the sticky error, and of one from a launch that no synchronizing call has shown yet."""

    sticky = pending = 0


class Shim:
    def __init__(self, device: Device, native: Native | None) -> None:
        self.native = native
        self.device = in_sync_with(native, device, self.current_context) if native else device
        self.errors = native.errors if native else _StickyErrors()
        self.ledger = Ledger()
        self.bounds = Bounds()
        self.log = Log(traced=False)
        self.thread = _ThreadState()
        self.armed: list[Armed] = []
        self.conditions: dict[str, Callable[[Condition, Log], AbstractContextManager[object]]] = {}
        """How to impose each condition for the length of a block. The log gets its hazards."""
        self.twin: Twin | None = None
        """That of the armed faults. It holds for the calls that their sticky error fails too."""
        self.inspects_every_call = False
        """Whether calls that no fault selects need the slow path too, as when a sticky error can strike."""
        self.calm: set[Function] = set()
        """The functions that can skip the slow path until the next `refresh`."""
        self.before_call: tuple[Callable[..., None], ...] = ()
        """A condition's doings. Each takes a call's hook, site and arguments."""
        self.after_call: Callable[[], None] | None = None
        self.runtime_started = False
        self.has_inherited_cuda = False
        """Whether this process was forked after CUDA had started. CUDA then refuses each call, so no fault applies."""
        self.injected = threading.local()
        """`last` is a thread's last error where the shim made it: the error, its firing and its place in the trace."""
        self.captures: dict[int, OpenCapture] = {}
        """By `capture_key`."""
        self.graph_memory: dict[int, GraphMemory] = {}
        """By executable, for those whose launch allocates or frees."""
        self.refused: dict[tuple[Book, int], tuple[str, tuple[int, ...]]] = {}
        """For each resource whose release was failed, the function and the arguments that would make it."""
        self.charges: dict[tuple[Kind, int], list[Tally]] = {}
        """For each allocation, the budgets that it is on."""
        self.further_bytes: dict[str, Callable[[], int]] = {}
        """By a framework's name, the bytes in use in the pools that only its adapter knows."""
        self.blocks_in_use: dict[str, Callable[[], Iterable[int]]] = {}
        """By a pool's name, how to list the addresses that it has handed out."""
        self.collecting: int | None = None
        """The thread that the cycle collector is running on."""
        self._asides = self._whole_stack_requests = 0
        self._is_lasting = False
        self._faults_by_function: dict[Function, list[Armed]] = {}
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

    def faults_for(self, function: Function) -> list[Armed]:
        """Return the armed faults that can fail some call of a function."""
        known = self._faults_by_function
        if function not in known:
            starts_runtime = library_of(function.name).starts_lazily and function.can_fail
            known[function] = [
                armed
                for armed in ([] if self._is_lasting or self.has_inherited_cuda else self.armed)
                if (armed.onward_scope or armed.scope).holds(function, function.family)
                or (starts_runtime and armed.fault.calls == "init")
            ]
        return known[function]

    @property
    def has_fired(self) -> bool:
        """Whether an armed fault has failed a call, through either shim."""
        return any(armed.tally.matches >= armed.fault.nth for armed in self.armed)

    def refresh(self) -> None:
        """Forget what was worked out from the armed faults and the sticky error, after either has changed."""
        self._faults_by_function = {}
        self.twin = next((armed.fault.twin for armed in self.armed), None)
        may_stick = self.errors.sticky or self.errors.pending or any(each.fault.error.sticky for each in self.armed)
        is_followed = self.before_call or self.after_call
        self.inspects_every_call = bool(may_stick or is_followed or self._asides) and not self._is_lasting
        self.calm = set()
        is_asked = self.log.whole_stacks or self.bounds.first_calls is not None or self._whole_stack_requests > 0
        self.bounds.whole = is_asked or any(armed.needs_whole_stacks for armed in self.armed)

    def aside(self, function: Callable[[], T]) -> T:
        """Call a function whose CUDA calls are neither shown nor failed. Other threads' calls stay watched."""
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
        """Yield a separate log for the block's calls, which no fault fails. It is for what outlives a test."""
        outer = self.log, self._is_lasting
        self._switch(Log(traced=False), True)
        try:
            yield self.log
        finally:
            self._switch(*outer)

    @contextmanager
    def calling_first(self, act: Callable[..., None], whole_stacks: bool = False) -> Iterator[None]:
        """In here, `act` is among `before_call`."""
        self.before_call = (*self.before_call, act)
        self._whole_stack_requests += whole_stacks
        self.refresh()
        try:
            yield
        finally:
            self.before_call = tuple(each for each in self.before_call if each is not act)
            self._whole_stack_requests -= whole_stacks
            self.refresh()

    @contextmanager
    def noting_first_calls(self) -> Iterator[None]:
        """In here, keep the first call from each stack, whether or not any watch is open."""
        outer, self.bounds.first_calls = self.bounds.first_calls, []
        self.refresh()
        try:
            yield
        finally:
            self.bounds.first_calls = outer
            self.refresh()

    def take_first_calls(self) -> list[Call]:
        calls = self.bounds.first_calls or []
        return [calls.pop() for _ in range(len(calls))]

    def is_held_natively(self, kind: Kind, handle: int) -> bool:
        """Return whether the native ledger has it as live. Native code can acquire what Python releases."""
        return self.native is not None and self.native.holds(kind.name, handle)

    def current_context(self) -> int:
        if self.thread.context is None:
            self.thread.context = self.device.context()
        return self.thread.context

    def forget_context(self, context: int) -> None:
        """Take what a context held off both ledgers, once it has ended."""
        gone = self.ledger.clear(context)
        for book, entry in gone:
            self.close_accounts(book, entry)
        if self.log.orphans is not None:
            self.log.orphans += [entry for _, entry in gone]
        self.captures = {key: each for key, each in self.captures.items() if each.context != context}
        if self.native:
            self.native.forget_context(context)

    def close_accounts(self, book: Book, entry: Entry) -> None:
        """Refund a resource that is gone to its budgets, and cancel any release of it that the shim still owes."""
        _, handle, size, _, _ = entry
        self.refused.pop((book, handle), None)
        for tally in self.charges.pop((book.kind, handle), ()):
            tally.charge(-size)

    def note_failed_capture(self, stream: int, site: CallPath) -> None:
        """Close a stream's capture, if it has one. CUDA has destroyed the graph, even one that the program gave it."""
        if capture := self.captures.pop(capture_key(stream), None):
            self.note_implied_release(KINDS["graph"], capture.graph, site)

    def note_implied_release(self, kind: Kind, handle: int, site: CallPath | None) -> None:
        """Enter a release that a call made as a side effect. A handle that is not live is passed over."""
        book = self.ledger.books[kind]
        if entry := book.release(handle, site):
            acquired, _, _, owner, _ = entry
            acquired.origin.released_from = site or acquired.origin.released_from
            if owner is not self.log.owner:
                self.log.retired.append(handle)
            self.close_accounts(book, entry)
        if self.native:
            self.native.note_released(kind.name, handle)

    def note_implied_acquisition(self, kind: Kind, handle: int, size: int, site: CallPath) -> None:
        """Enter a resource that a call acquired as a side effect, and that belongs to no context."""
        self.ledger.books[kind].acquire((site, handle, size, self.log.owner, 0))
        if self.native:
            self.native.note_acquired(kind.name, handle, 0)

    def note_unmodelled(self, text: str) -> None:
        """Record what the simulator refused native code, which is given only a status."""
        if self.log.note_refusal(text) and not (self.native and self.native.is_in_command):
            os.write(2, f"faultcuda: {text}\n".encode(errors="replace"))

    def set_last_error(self, error: Error, firing: Firing | None = None) -> None:
        self.injected.last = (error, firing, len(self.log.trace))

    def settle(self) -> None:
        """Undo what faults left behind, so that none of it reaches the next test."""
        self.errors.sticky = self.errors.pending = 0
        self.injected = threading.local()
        if self.native:
            self.native.settle()
        while self.captures:
            capture = self.captures.popitem()[1]
            self.device.discard_capture(capture.stream)
            self.note_implied_release(KINDS["graph"], capture.graph, None)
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
