"""The table of modelled functions, and the rules that hold for every call. Front ends need only this and `host`.

An implementation takes an `ApiCall` and the C function's inputs, in order, as plain values: ints for numbers, enums,
handles and pointers, bytes for strings, lists for arrays, and for a struct an object with its fields as attributes
(None for a null pointer). It returns the outputs, in a tuple if there are several, with a dict for a struct.
"""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, TypeVar

from faultcuda._catalog import PER_THREAD_STREAM as PER_THREAD_STREAM
from faultcuda._catalog import RUNTIME, Effect, describe, library_of
from faultcuda._errors import FaultcudaError, InternalError, describe_failure
from faultcuda._sim.host import Thread
from faultcuda._sim.model.enums import PoolAttribute
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.model.objects import Context, Object, SimulatedGpu
from faultcuda._sim.model.streams import NON_BLOCKING, Stream, Task
from faultcuda._sim.model.work import Work
from faultcuda._sim.status import (
    CAPTURE_IMPLICIT,
    CAPTURE_INVALIDATED,
    CAPTURE_UNSUPPORTED,
    CONTEXT_IS_DESTROYED,
    INVALID_CONTEXT,
    INVALID_DEVICE,
    NOT_INITIALIZED,
    NOT_PERMITTED,
    NOT_READY,
    StatusError,
    require,
)

T = TypeVar("T", bound=Object)
F = TypeVar("F", bound=Callable[..., Any])
Struct = Any

# CUDA allows a host function no call at all, but the driver refuses only those that look up the thread's context.
_IN_HOST_FUNCTION = re.compile(
    r"cu((Stream|Event)(?!Create)|LaunchHostFunc|Memset.*Async|Graph(Add|Launch|Upload))"
    r"|cuda(GetDeviceCount|GetDeviceProperties|EventQuery)"
).match
# No header declares these. The code that nvcc generates calls the first, and the stand-in for the runtime the second.
_RUNTIME_INTERNALS = ("__cudaInitModule", "__cudaRememberPtx")


class Needs(IntEnum):
    """What a function needs, each including the earlier. The runtime gets it for itself, and the driver refuses."""

    NOTHING = 0
    DRIVER = 1
    """cuInit has been called."""
    CONTEXT = 2
    """The runtime makes one current."""


_CONTEXT = Needs.CONTEXT  # Reading an enum's member is slow in Python 3.11, and every call needs this one.


class ApiFunction(NamedTuple):
    implementation: Callable[..., Any]
    name: str
    needs: Needs
    unsafe: bool  # in the sense of cudaStreamCaptureMode
    in_host_function: bool
    checks_health: bool = False
    """Whether it looks for a sticky error by itself. For the others, the catalog says if one stops them."""

    @property
    def runtime(self) -> bool:
        return is_in_runtime(self.name)


MODELLED: dict[str, ApiFunction] = {}


@cache
def is_in_runtime(name: str) -> bool:
    """Return whether a function is the runtime's. One that the catalog does not know came from cuGetProcAddress."""
    try:
        return name in _RUNTIME_INTERNALS or library_of(name) is RUNTIME
    except LookupError:
        return False


def api(
    names: str, needs: Needs = Needs.CONTEXT, unsafe: bool = False, checks_health: bool = False
) -> Callable[[F], F]:
    """Make a function the implementation of these CUDA functions."""

    def register(implementation: F) -> F:
        for name in names.split():
            in_host_function = bool(_IN_HOST_FUNCTION(name))
            MODELLED[name] = ApiFunction(implementation, name, needs, unsafe, in_host_function, checks_health)
        return implementation

    return register


def with_per_thread_default_stream(function: ApiFunction) -> ApiFunction:
    """Return the variant of a function for which stream 0 is the calling thread's own stream."""

    def implementation(call: "ApiCall", *arguments: Any) -> Any:
        call.thread.null_stream = PER_THREAD_STREAM
        try:
            return function.implementation(call, *arguments)
        finally:
            call.thread.null_stream = 0

    return function._replace(implementation=implementation)


def perform(function: ApiFunction, arguments: Sequence[Any]) -> tuple[int, Any]:
    """Make one call on the process's simulator. Returns its status and its outputs."""
    implementation, name, needs, unsafe, in_host_function, checks_health = function
    runtime = is_in_runtime(name)
    with LOCK:
        machine = Machine.current
        call = ApiCall(machine, machine.host.thread(), runtime)
        try:
            if needs:
                if call.thread.in_host_function and not in_host_function:
                    raise StatusError(NOT_PERMITTED)
                call.prepare(needs)
                if machine.scheduler.faults and not (checks_health or Effect.survives_sticky in describe(name).effects):
                    call.require_health()
            if unsafe and machine.captures:
                call.forbid_during_capture()
            return 0, implementation(call, *arguments)
        except StatusError as error:
            if runtime and needs and error.status != NOT_READY:
                call.thread.last_error = error.status
            return error.status, error.outputs
        except (FaultcudaError, RecursionError):
            raise
        except Exception as error:
            raise InternalError(describe_failure(error, "the simulator")) from None


class ApiCall:
    """One call in progress: who makes it, through which API, and what its handles mean."""

    __slots__ = ("machine", "runtime", "thread")

    def __init__(self, machine: Machine, thread: Thread, runtime: bool) -> None:
        self.machine = machine
        self.thread = thread
        self.runtime = runtime

    def prepare(self, needs: Needs) -> None:
        if not self.machine.initialized:
            require(self.runtime and not self.machine.is_inherited, NOT_INITIALIZED)
            self.machine.initialized = True
        contexts = self.thread.contexts
        if needs >= _CONTEXT and self.runtime and not (contexts and contexts[-1].active):
            self._bind_context()

    def require_health(self) -> None:
        contexts = self.thread.contexts
        require(not contexts or contexts[-1].active, CONTEXT_IS_DESTROYED)
        sticky = contexts[-1].device.sticky if contexts else max(device.sticky for device in self.machine.devices)
        if sticky:
            raise StatusError(sticky)

    def _bind_context(self) -> None:
        contexts = self.thread.contexts
        device = contexts[-1].device if contexts else self.machine.devices[self.thread.device]
        require(not contexts or contexts[-1] is device.primary, INVALID_CONTEXT)
        contexts[-1:] = [device.primary_for_runtime()]

    @property
    def context(self) -> Context:
        if not self.thread.contexts:
            raise StatusError(INVALID_CONTEXT)
        context: Context = self.thread.contexts[-1]
        if not context.active:
            raise StatusError(CONTEXT_IS_DESTROYED)
        return context

    def device(self, ordinal: int) -> SimulatedGpu:
        require(0 <= ordinal < len(self.machine.devices), INVALID_DEVICE)
        return self.machine.devices[ordinal]

    def get(self, kind: type[T], handle: int, missing: int = 0) -> T:
        found = self.machine.objects.get(handle)
        if not isinstance(found, kind):
            raise StatusError(missing or kind.missing)
        return found

    def stream(self, handle: int) -> Stream:
        handle = handle or self.thread.null_stream
        if handle > PER_THREAD_STREAM:
            return self.get(Stream, handle)
        context = self.context
        if context.legacy_stream is None:
            context.legacy_stream = Stream(context)
        legacy: Stream = context.legacy_stream
        if handle != PER_THREAD_STREAM:
            return legacy
        own: Stream = self.thread.default_streams.get(legacy) or Stream(context)
        self.thread.default_streams[legacy] = own
        return own

    def stream_for_work(self, handle: int) -> Stream:
        """Return a stream that is about to be given work, or raise if a capture in progress forbids that."""
        stream = self.stream(handle)
        if self.machine.captures:
            require(not (stream.capture and stream.capture.invalidated), CAPTURE_INVALIDATED)
            if blocking := self.captures_that_block(stream):
                raise [capture.refuse(CAPTURE_IMPLICIT) for capture in blocking][-1]
        return stream

    def captures_that_block(self, stream: Stream) -> list[Any]:
        """Return the captures of blocking streams, if this is the legacy stream, which would have to wait for them."""
        captures = self.machine.captures if stream.is_legacy else []
        return [
            capture
            for capture in captures
            if any(each.context is stream.context and not each.flags & NON_BLOCKING for each in capture.streams)
        ]

    def forbid_during_capture(self) -> None:
        if broken := [capture for capture in self.machine.captures if capture.forbids_unsafe_calls_by(self.thread)]:
            raise [capture.refuse(CAPTURE_UNSUPPORTED) for capture in broken][-1]

    def submit(self, stream: Stream, work: Work) -> None:
        if self.thread.hollow:
            work = work.hollowed(self.thread.hollow)
        if stream.capture:
            stream.frontier = [self.machine.add_node(stream.capture.graph, work, stream.frontier)]
        else:
            self.machine.scheduler.submit(stream, work)

    def synchronize(self, context: Context, tasks: Sequence[Task]) -> None:
        """Wait for tasks. This is when a fault on the device comes to light."""
        if self.thread.hollow and not self.machine.captures:  # What is captured has no result yet.
            self.thread.hollow.has_read_back = True
        self.machine.scheduler.wait(tasks)
        while self.machine.pools_to_trim:
            pool = self.machine.pools_to_trim.pop()
            pool.trim(pool.settings[PoolAttribute.RELEASE_THRESHOLD])
        self._notice_fault(context)

    def query(self, context: Context, tasks: Sequence[Task]) -> None:
        done = self.machine.scheduler.poll(tasks)
        self._notice_fault(context)
        require(done, NOT_READY)

    def drain(self, context: Context) -> None:
        self.synchronize(context, self.machine.scheduler.unfinished(context) if self.machine.scheduler.busy else ())

    def _notice_fault(self, context: Context) -> None:
        device = context.device
        if device.fault:
            device.sticky = device.fault
            raise StatusError(device.sticky)
