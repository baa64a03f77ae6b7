"""The shim in this process."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from faultcuda._catalog import KINDS, RUNTIME, status_error
from faultcuda._errors import UsageError
from faultcuda._faults import Fault
from faultcuda._records import Call, Run

from . import library, rules
from .commands import inherited_specs
from .interpreter import describe_interpreter
from .stacks import is_pooled
from .traces import Trace

T = TypeVar("T")

_WORD = ctypes.c_uint64
_KIND_NUMBERS = {name: number for number, name in enumerate(KINDS)}
# The shim's functions that take bare numbers or return a word, without `faultcuda_`.
_PARAMETERS: dict[str, list[Any]] = {
    "count": [_WORD, _WORD],
    "charge": [_WORD, _WORD],
    "holds": [_WORD, _WORD, _WORD],
    "note_acquired": [_WORD, _WORD, _WORD],
    "note_released": [_WORD, _WORD],
    "name_thread": [_WORD, ctypes.c_char_p],
    "begin_request": [_WORD],
    "end_request": [_WORD],
    "request_at": [_WORD],
    "capture_number": [],
    "quiet": [],
    "trace": [],
}


class SharedTally:
    """An armed fault's counts, which both shims share."""

    def __init__(self, shim: ctypes.CDLL, slot: int, fault: Fault) -> None:
        self.slot, self.fault = slot, fault
        self.is_armed = True
        """Once it is not, its slot may belong to another fault."""
        self._count, self._charge = shim.faultcuda_count, shim.faultcuda_charge

    @property
    def matches(self) -> int:
        return int(self._count(self.slot, 0))

    def next_match(self) -> int:
        """Count a matching call, and return its number, from 1."""
        return int(self._count(self.slot, 1))

    def charge(self, size: int) -> int:
        """Add to the bytes allocated under the fault (negative for a release), and return the sum."""
        return int(self._charge(self.slot, size)) if self.is_armed else 0


class _Thread(threading.local):
    def __init__(self, shim: ctypes.CDLL) -> None:
        self.quiet = memoryview((ctypes.c_ubyte * 1).from_address(shim.faultcuda_quiet())).cast("B")


class Native:
    def __init__(self, shim: ctypes.CDLL) -> None:
        for name, parameters in _PARAMETERS.items():
            function = getattr(shim, f"faultcuda_{name}")
            function.argtypes, function.restype = parameters, ctypes.c_int64
        self._shim = shim
        self._trace = Trace(shim.faultcuda_trace())
        self.errors = self._trace.head
        """Both shims read and write its `sticky` and `pending`."""
        self._thread = _Thread(shim)
        self.begin_request: Callable[[int], int] = shim.faultcuda_begin_request
        """Takes the size that a pool was asked for, and returns 0 if a fault refuses it."""
        self.end_request: Callable[[int], object] = shim.faultcuda_end_request
        """Takes the address that the pool gave, or 0."""
        self.is_in_command = bool(self._trace.head.in_command)
        """Whether `environment` set this process up. Then whoever started it reads the trace."""
        self._inherited = inherited_specs()
        self._unclaimed = dict(enumerate(self._inherited))
        self._armed: list[SharedTally] = []
        self._outer_profiler: Any = None
        self._interruptions: list[Callable[[], None]] = []
        self._interrupt = ctypes.CFUNCTYPE(None)(self._run_interruption)
        shim.faultcuda_read_python(ctypes.byref(describe_interpreter()))
        shim.faultcuda_redirect_loaded_libraries()
        self._name_thread(threading.main_thread())

    def begin(self, whole_stacks: bool) -> None:
        """Start a run. Without `whole_stacks`, only calls that a rule or the ledger needs get a stack."""
        self._shim.faultcuda_begin(_WORD(whole_stacks))

    def arm(self, fault: Fault) -> SharedTally:
        """Arm a fault and return its counts. One that `environment` gave this process is not armed a second time."""
        slot = next((slot for slot, spec in self._unclaimed.items() if spec == str(fault)), -1)
        if slot < 0 and (slot := self._shim.faultcuda_arm(ctypes.byref(rules.encode(fault)))) < 0:
            raise UsageError(rules.TOO_MANY)
        self._unclaimed.pop(slot, None)
        self._armed.append(tally := SharedTally(self._shim, slot, fault))
        self._follow_threads()
        return tally

    def disarm(self, tally: object) -> None:
        if isinstance(tally, SharedTally) and tally in self._armed and tally.slot >= len(self._inherited):
            self._armed.remove(tally)
            tally.is_armed = False
            self._shim.faultcuda_disarm(_WORD(tally.slot))
            self._follow_threads()

    def quietly(self, function: Callable[..., T]) -> Callable[..., T]:
        """Wrap a function so that its driver calls are neither counted nor failed. The ledger still follows them."""
        thread = self._thread

        def call(*args: Any) -> T:
            quiet = thread.quiet
            if quiet[0]:
                return function(*args)
            try:
                quiet[0] = 1
                return function(*args)
            finally:
                quiet[0] = 0

        return call

    def lasting(self, on: bool) -> None:
        """Stop or resume counting and failing calls. What is acquired while this is on is no survivor."""
        self._trace.head.paused = on

    def exiting(self) -> None:
        """Say that the process has begun to exit, which is when EXIT faults start to match."""
        self._shim.faultcuda_exiting()

    def holds(self, resource: str, handle: int, uncounted: bool = False) -> bool:
        """Return whether the driver has handed this out and not got it back, through either shim.

        With `uncounted`, only if it was acquired quietly and native code has not tried to release it.
        """
        return bool(self._shim.faultcuda_holds(_KIND_NUMBERS[resource], handle, uncounted))

    def note_acquired(self, resource: str, handle: int, context: int) -> None:
        """Enter an acquisition that did not pass through C. `context` is 0 if it belongs to none."""
        self._shim.faultcuda_note_acquired(_KIND_NUMBERS[resource], handle, context)

    def note_released(self, resource: str, handle: int) -> int | None:
        """Enter a release that did not pass through C. Return the resource's context, or None if it was not live."""
        context = int(self._shim.faultcuda_note_released(_KIND_NUMBERS[resource], handle))
        return None if context < 0 else context

    def forget_context(self, context: int) -> None:
        """Drop what a context held."""
        self._shim.faultcuda_forget_context(_WORD(context))

    def survivors(self) -> list[Call]:
        """Return what native code has acquired since `begin`, and not released."""
        return self._trace.survivors()

    def watch_torch_allocator(self) -> bool:
        """Make each of PyTorch's allocations a request. Return whether that could be done."""
        return bool(ctypes.CFUNCTYPE(ctypes.c_bool)(("faultcuda_watch_torch_allocator", self._shim))())

    def requests_at(self, addresses: Iterable[int]) -> list[Call]:
        """Return the requests since `begin` that were given these blocks of a pool."""
        return [self._trace.request(event) for event in map(self._shim.faultcuda_request_at, addresses) if event]

    def observe(self) -> Run:
        """Return what happened since `begin`, but for the survivors."""
        return self._trace.summarize()

    def settle(self) -> None:
        """End a test: clear the sticky and last errors, end open captures, and perform refused releases."""
        self._shim.faultcuda_clear_errors()
        for capture in self._trace.captures():
            self._shim.faultcuda_end_capture(_WORD(capture.handle))
        for resource in self._trace.resources():
            # A pool may keep a block that it could not free, and hand it out again.
            if resource.refused and not is_pooled(self._trace.frames(resource.released_by)):
                for _ in range(resource.refused):
                    self._shim.faultcuda_settle(ctypes.byref(resource))
        self._ask_runtimes("cudaGetLastError")

    def last_error(self) -> str:
        """Return the name of this thread's last error in a runtime that is loaded as a library, if it has one."""
        return next((status_error(status).name for status in self._ask_runtimes("cudaPeekAtLastError") if status), "")

    def send_registrations(self) -> None:
        """Have the simulator read which kernels the loaded binaries hold. It does so at any call, even this."""
        self._ask_runtimes("cudaGetErrorName", 0)

    def _ask_runtimes(self, function: str, *arguments: int) -> list[int]:
        statuses = []
        for name in RUNTIME.file_names:
            with suppress(OSError, AttributeError):
                statuses.append(self.quietly(getattr(_loaded(name), function))(*arguments))
        return statuses

    def keep_in(self, folder: Path) -> None:
        """Write the trace there from now on, in place of those that earlier processes left."""
        for entry in os.scandir(folder):  # With `glob`, each fork would compile a pattern.
            if entry.name.endswith(".trace"):
                os.unlink(entry)
        self._shim.faultcuda_keep_in(os.fsencode(folder.absolute()))

    def keep_children_in(self, folder: str) -> None:
        """Have each child that is forked from now on write its trace there. The first fork makes the folder."""
        self._shim.faultcuda_keep_children_in(os.fsencode(folder))

    def note_fork(self, *, inherits_cuda: bool) -> None:
        """In a child. C cannot know of Python's calls to the simulator, nor whose fork it is."""
        self._trace.head.has_inherited_cuda = inherits_cuda
        self._trace.head.whole_stacks |= inherits_cuda

    def capture_number(self) -> int:
        """Return 0 if C has seen no capture that is still open, and otherwise a number that the next one changes."""
        return int(self._shim.faultcuda_capture_number())

    def open_capture(self) -> Call | None:
        """Return the call with which native code began a capture that is still open."""
        return next(iter(self._trace.open_captures()), None)

    @contextmanager
    def interrupting_captures(self, interruption: Callable[[], None]) -> Iterator[None]:
        """After each native call in a capture, have the main thread call a function as soon as it runs Python."""
        self._interruptions.append(interruption)
        self._shim.faultcuda_interrupt_captures(self._interrupt)
        try:
            yield
        finally:
            self._interruptions.remove(interruption)
            self._shim.faultcuda_interrupt_captures(self._interrupt if self._interruptions else None)

    @contextmanager
    def holding_streams(self) -> Iterator[None]:
        """In here, a GPU's streams are held back, for Python's calls too. The hazards are in the trace."""
        hold = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_bool)(("faultcuda_hold_streams", self._shim))
        did_before = hold(True)
        try:
            yield
        finally:
            hold(did_before)

    def calls_from_now(self) -> Callable[[], list[Call]]:
        """Return a function that lists native code's later calls: those that failed, acquired or released."""
        log = self._trace.head.log
        return partial(self._trace.calls_since, log.events, log.real_error_count)

    def _run_interruption(self) -> None:
        for interruption in self._interruptions[-1:]:
            interruption()

    def _follow_threads(self) -> None:
        """While a fault selects a thread, tell C the name of each. A profiler is the one hook at a thread's start."""
        following = threading.getprofile() == self._greet_thread
        if any(tally.fault.thread for tally in self._armed):
            if not following:
                self._outer_profiler = threading.getprofile()
                threading.setprofile(self._greet_thread)
            for thread in threading.enumerate():
                self._name_thread(thread)
        elif following:
            threading.setprofile(self._outer_profiler)

    def _greet_thread(self, *event: Any) -> None:
        self._name_thread(threading.current_thread())
        sys.setprofile(self._outer_profiler)
        if self._outer_profiler:
            self._outer_profiler(*event)

    def _name_thread(self, thread: threading.Thread) -> None:
        if thread.native_id:
            self._shim.faultcuda_name_thread(thread.native_id, rules.thread_name(thread.name))


@cache
def _loaded(name: str) -> ctypes.CDLL:
    """Raises OSError while it is not."""
    return ctypes.CDLL(name, os.RTLD_NOLOAD)


def attach(device: str, folder: Path | None) -> Native | None:
    """Load the stand-in, or find the one that is loaded. None if there is a `problem`, or no bridge to the simulator.

    With a `folder`, the trace is kept there for `read`.
    """
    if library.problem() if device == "gpu" else not library.load_bridge():
        return None
    native = _attach(device)
    if folder:
        native.keep_in(folder)
    return native


@cache
def _attach(device: str) -> Native:
    if shim := library.loaded():
        return Native(shim)
    os.environ.update(library.unpooled())
    driver = library.find_driver(device)
    assert driver
    with TemporaryDirectory(prefix="faultcuda-") as links:
        # Global, so that each library which is loaded later reports to it.
        return Native(ctypes.CDLL(str(library.link(Path(links), driver)), os.RTLD_GLOBAL))
