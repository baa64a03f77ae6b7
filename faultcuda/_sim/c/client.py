"""Answers the requests that one process's bridge sends."""

import re
from collections.abc import Callable
from os import fsdecode
from typing import Any, NamedTuple, TypeVar

from faultcuda._catalog import LIBRARIES, status_error
from faultcuda._errors import Unmodelled
from faultcuda._intercept.native import is_nvidia_library
from faultcuda._intercept.native.library import FALLS_BACK_TO_CPU, FRAMEWORK_BINARIES
from faultcuda._sim.c.functions import CFunction, c_function
from faultcuda._sim.c.registrations import FatBinary, add_registration
from faultcuda._sim.c.wire import LIBRARY_CALL, NOT_STARTED, REGISTRATION, BridgeRequest
from faultcuda._sim.frameworks import admitted
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.status import NO_DEVICE, NOT_SUPPORTED
from faultcuda._sim.table import PER_THREAD_STREAM, ApiCall, is_in_runtime, perform

T = TypeVar("T")

_STRIPPED_RUNTIME_NOTE = (
    "has a statically linked CUDA runtime, which cannot run on the simulator. "
    "Link it with `nvcc -cudart shared`, or in CMake set the property CUDA_RUNTIME_LIBRARY to Shared. "
    "Or do not strip it: the static runtime of CUDA 12 or 13 runs if the binary has its symbols."
)
_MISSED_RUNTIME_NOTE = (
    "has a statically linked CUDA runtime that faultcuda could not redirect to the simulator. "
    "If it was loaded before faultcuda, give pytest `-p faultcuda`. If it is older than CUDA 12, build it again."
)


class Answer(NamedTuple):
    result: int
    note: str = ""
    """A message for the user, such as what the simulator does not model."""
    is_fatal: bool = False
    """Whether the program cannot run at all."""


def _return_addresses(machine: Machine, request: BridgeRequest) -> tuple[int, ...]:
    return tuple(memoryview(machine.host.read(request.frames, 8 * request.depth)).cast("Q"))


def _from_c(machine: Machine, request: BridgeRequest, null_stream: int, work: Callable[..., T], *arguments: Any) -> T:
    """Do the work while the thread knows who called. `null_stream` is what stream 0 stands for."""
    thread = machine.host.thread()
    thread.null_stream = null_stream
    if request.depth:
        thread.return_addresses, thread.holds_gil = _return_addresses(machine, request), bool(request.holds_gil)
    try:
        return work(*arguments)
    finally:
        thread.null_stream, thread.return_addresses, thread.holds_gil = 0, (), False


def _has_runtime_symbols(path: str) -> bool:
    from faultcuda._intercept.native.elf import Binary

    try:
        return Binary(path).has_symbol(b"__cudaRegisterFatBinary")
    except (OSError, ValueError):
        return False


class Client:
    """One process that calls the simulator from C, with the device code that it has registered."""

    def __init__(self, program: str) -> None:
        self.program = program
        self.binaries: dict[int, FatBinary] = {}
        self._registered = 0

    def answer(self, request: BridgeRequest) -> Answer:
        symbol, per_thread, _ = request.symbol.decode().partition("_pt")
        machine = Machine.current
        if request.library_call:
            return self._call_library(machine, request)
        if symbol == "touched":
            return self._note_touch(machine, request)
        if request.caller and (refusal := self._refusal_for(symbol, fsdecode(machine.host.read_text(request.caller)))):
            return refusal
        if request.registered > self._registered:
            self._read_registrations(machine, request)
        try:
            return Answer(self._call(c_function(symbol), request, PER_THREAD_STREAM if per_thread else 0))
        except Unmodelled as error:
            return Answer(self._set_last_error(is_in_runtime(symbol), NOT_SUPPORTED), str(error))

    def _call(self, adapter: CFunction, request: BridgeRequest, null_stream: int) -> int:
        """Perform the call, and return its status or other result."""

        def implementation(call: ApiCall) -> Any:
            return _from_c(call.machine, request, null_stream, adapter, call, request.args)

        function = adapter.function
        if request.refusal and (function.needs or adapter.name == "cuInit"):
            status, result = self._set_last_error(function.runtime, request.refusal), 0
        else:
            status, result = perform(function._replace(implementation=implementation), ())
        if status > 0:
            adapter.clear_output(Machine.current.host, request.args)
        return status or (result if isinstance(result, int) else 0)

    def _call_library(self, machine: Machine, request: BridgeRequest) -> Answer:
        from faultcuda._sim import libraries

        index, words, floats = LIBRARY_CALL.unpack(machine.host.read(request.library_call, LIBRARY_CALL.size))
        library, symbol = LIBRARIES[index], request.symbol.decode()
        if request.refusal and libraries.needs_device(symbol):
            is_final = request.refusal != NOT_STARTED
            return Answer(libraries.translate(request.refusal, library, symbol) if is_final else NOT_STARTED)
        try:
            with LOCK:
                return Answer(_from_c(machine, request, 0, libraries.answer, library, symbol, words, floats))
        except Unmodelled as error:
            return Answer(status_error(NOT_SUPPORTED).status_in(library), str(error))

    def _note_touch(self, machine: Machine, request: BridgeRequest) -> Answer:
        """The process has run into a guarded page."""
        with LOCK:
            if late := machine.scheduler.late:
                caller = machine.host.caller()._replace(addresses=_return_addresses(machine, request))
                late.hazards.note_touch(request.args[0], caller)
        return Answer(0)

    def _read_registrations(self, machine: Machine, request: BridgeRequest) -> None:
        """Take in what the process has registered since its last request."""
        with LOCK:
            done, size = self._registered, REGISTRATION.size
            if request.registered > done:
                data = machine.host.read(request.registrations + done * size, (request.registered - done) * size)
                for registration in REGISTRATION.iter_unpack(data):
                    add_registration(machine, self.binaries, *registration)
                self._registered = request.registered

    def _set_last_error(self, runtime: bool, status: int) -> int:
        """Make the status the thread's last error if the call was the runtime's, and return it."""
        if runtime and status != NOT_STARTED:
            with LOCK:
                Machine.current.host.thread().last_error = status
        return status

    def _refusal_for(self, symbol: str, caller: str) -> Answer | None:
        """Return the answer for a binary that cannot use the simulator, or None if `caller` can.

        NVIDIA's own runtime, wherever it is linked, gives itself away by asking for the driver's private tables.
        """
        name = caller.rpartition("/")[2]
        lack_an_adapter = (pattern for package, pattern in FRAMEWORK_BINARIES.items() if package not in admitted)
        if re.search("|".join([FALLS_BACK_TO_CPU, *lack_an_adapter]), caller.rpartition("-packages")[2]):
            return Answer(self._set_last_error(is_in_runtime(symbol), NO_DEVICE))
        if symbol != "cuGetExportTable":
            return None
        if is_nvidia_library(name) and not name.startswith("libcudart"):
            return Answer(NOT_SUPPORTED, f"The simulator does not model {name}. Run this on a GPU.")
        if name.startswith(("libcudart.so.12", "libcudart.so.13")):
            return Answer(NOT_SUPPORTED, f"{name} was loaded before faultcuda. Give pytest `-p faultcuda`.")
        if name.startswith("libcudart"):
            return Answer(NOT_SUPPORTED, f"The simulator stands in for libcudart.so.12 and 13, not for {caller}.")
        note = _MISSED_RUNTIME_NOTE if _has_runtime_symbols(caller or self.program) else _STRIPPED_RUNTIME_NOTE
        return Answer(NOT_SUPPORTED, f"{name or self.program} {note}", is_fatal=not name)
