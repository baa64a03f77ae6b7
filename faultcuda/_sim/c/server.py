"""Serving other processes. Each gets a fork of this one, which is warm: it has imported, parsed and decoded already."""

import fcntl
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from ctypes import sizeof
from importlib import import_module
from io import BytesIO
from traceback import print_exc

from faultcuda._catalog import Effect, describe, unversioned
from faultcuda._errors import InternalError, Unmodelled, describe_failure
from faultcuda._isolation import die_with_parent, is_own_user, open_memory_file
from faultcuda._sim import ptx
from faultcuda._sim.c.client import Answer, Client
from faultcuda._sim.c.functions import c_function
from faultcuda._sim.c.preparing import prepare
from faultcuda._sim.c.remote import RemoteHost
from faultcuda._sim.c.wire import REPLY, BridgeRequest
from faultcuda._sim.conditions import impose_on_command
from faultcuda._sim.host import Host
from faultcuda._sim.model.code import compile_for
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.status import UNKNOWN, StatusError

_SLOW_IMPORTS = {"numpy.fft", "numpy.random", "scipy.linalg"}
_FAMILIES_WITH_WORK = ("copy", "launch", "destroy")  # the families that can start work, or wait for it
_EFFECTS_OF_WORK = Effect.synchronizes | Effect.queues_work | Effect.ends_group


def serve(listener: socket.socket, start: Callable[[Host], None]) -> None:
    """Answer each process that connects, in a fork of this one. `start` makes a simulator for a host."""
    warm_up_log = open_memory_file()  # each fork adds what it had to prepare
    fcntl.fcntl(warm_up_log, fcntl.F_SETFL, os.O_APPEND)
    log_position = 0
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    start(Host())
    c_function("cudaMalloc")
    while True:
        with listener.accept()[0] as control:
            if not is_own_user(control):
                continue
            log_position += _warm_up(os.pread(warm_up_log, os.fstat(warm_up_log).st_size - log_position, log_position))
            if os.fork() == 0:
                try:
                    listener.close()
                    die_with_parent()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _Session(control, start).run(warm_up_log)
                finally:
                    os._exit(0)


def _warm_up(warm_up_log: bytes) -> int:
    """Prepare the kernels and functions that earlier forks logged, so that later ones need not.

    Return how many bytes of the log were read. Its last entry may be half written.
    """
    stream, taken = BytesIO(warm_up_log), 0
    while True:
        try:
            (symbols, code, modules), taken = pickle.load(stream), stream.tell()
        except (EOFError, pickle.UnpicklingError):
            return taken
        with suppress(Unmodelled, StatusError, ptx.InvalidPtx):
            for image, kernels in code:
                module = compile_for(image, Machine.current.devices[0].capability)
                for name in kernels:
                    ptx.predecode(module.kernels[name])
        for symbol in symbols:
            prepare(symbol)
        for module in modules:
            import_module(module)


class _Session:
    def __init__(self, control: socket.socket, start: Callable[[Host], None]) -> None:
        self._control = control
        self._host = RemoteHost(control)
        start(self._host)
        self._conditions = ExitStack()
        impose_on_command(self._host.conditions, self._conditions)
        self._client = Client(os.readlink(f"/proc/{self._host.pid}/exe"))
        self._symbols: set[str] = set()
        self._cache_sizes_at_start = _cache_sizes()

    def run(self, warm_up_log: int) -> None:
        """Answer the caller's threads until it ends, and then log what had to be prepared for it."""
        with suppress(ConnectionError):
            while (message := socket.recv_fds(self._control, 1, 1))[0]:
                if lines := message[1]:
                    threading.Thread(target=self._serve, args=[socket.socket(fileno=lines[0])], daemon=True).start()
                else:
                    self._host.guarded.release()
        os.close(2)
        if _cache_sizes() != self._cache_sizes_at_start:
            code = [(each.image, [*each.kernels]) for each in self._client.binaries.values() if each.modules]
            os.write(warm_up_log, pickle.dumps((self._symbols, code, sys.modules.keys() & _SLOW_IMPORTS)))

    def _serve(self, line: socket.socket) -> None:
        request = BridgeRequest()
        with suppress(ConnectionError):
            while line.recv_into(request, 0, socket.MSG_WAITALL) == sizeof(request):
                result, note, is_fatal = self._answer(request)
                printed, noted = self._host.take_printed(), os.fsencode("!" * is_fatal + note)
                line.sendall(REPLY.pack(result, len(printed), len(noted), is_fatal) + printed + noted)

    def _answer(self, request: BridgeRequest) -> Answer:
        host, symbol = self._host, request.symbol.decode().partition("_pt")[0]
        if symbol == "returned":
            host.returned(request.thread)
            return Answer(0)
        self._symbols.add(symbol)
        host.serve(request.thread)
        with suppress(OSError):
            os.chdir(f"/proc/{host.pid}/cwd")
        row = describe(unversioned(symbol))
        has_work = Machine.current.scheduler.busy or row.family in _FAMILIES_WITH_WORK or row.effects & _EFFECTS_OF_WORK
        try:
            with host.syncing_registered_memory() if has_work else nullcontext():
                return self._client.answer(request)
        except Exception as error:
            print_exc()
            return Answer(UNKNOWN, str(InternalError(describe_failure(error, "the simulator"))).partition("\n")[0])


def _cache_sizes() -> tuple[int, ...]:
    return compile_for.cache_info().misses, c_function.cache_info().currsize, len(sys.modules)
