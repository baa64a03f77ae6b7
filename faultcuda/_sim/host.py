"""The simulator's only way to its caller: the caller's memory, threads and functions.

`Host` is a caller in this process. A front end that serves another process passes a subclass to the `Machine`.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from ctypes import CFUNCTYPE, PyDLL, addressof, c_char, c_int, c_long, c_size_t, c_ssize_t, c_void_p, get_errno, memmove
from errno import EFAULT
from mmap import MADV_DONTNEED, MADV_NORMAL, MAP_ANONYMOUS, MAP_PRIVATE, PAGESIZE, PROT_READ, PROT_WRITE
from os import getpid, listdir, write
from pathlib import Path
from struct import pack
from threading import get_native_id
from traceback import walk_stack
from typing import Any, ClassVar, NamedTuple

from faultcuda._records.python_frames import is_harness
from faultcuda._sim.status import INVALID_VALUE, OUT_OF_MEMORY, StatusError, require

LAZY_AND_PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
_ARENA = 1 << 28
_LARGEST_TRANSFER = 1 << 30
_libc = PyDLL(None, use_errno=True)


def _function(name: str, result: Any, *parameters: Any) -> Any:
    function = _libc[name]
    function.restype, function.argtypes = result, parameters
    return function


_readv, _writev = _libc["process_vm_readv"], _libc["process_vm_writev"]  # faster with no declared types
_ONE, _NO_FLAGS = c_size_t(1), c_size_t(0)
_mmap = _function("mmap", c_ssize_t, c_void_p, c_size_t, c_int, c_int, c_int, c_long)
_madvise = _function("madvise", c_int, c_void_p, c_size_t, c_int)
# Slicing one view of the whole address space is much cheaper than making a ctypes array type for each size.
_EVERYTHING = memoryview((c_char * (1 << 56)).from_address(PAGESIZE)).cast("B")


class SizedAddress(int):
    """The address of host memory whose size is known, so that a copy can be kept inside it."""

    size: int


class Caller(NamedTuple):
    """Where a call comes from, innermost first."""

    addresses: tuple[int, ...]
    """The return addresses, if it came from C."""
    python: tuple[tuple[str, int, str], ...] = ()
    """Each frame's file, line and function."""


class Hollow:
    """While a thread has one, its work for the device is checked and then dropped. Something else will do it."""

    has_read_back = False
    """Whether the thread has waited for a result, or copied one. A copy gave it zeros."""


class Thread:
    """What CUDA keeps for each of the caller's threads."""

    hollow: Hollow | None = None

    def __init__(self) -> None:
        self.last_error = 0
        self.device = 0
        self.contexts: list[Any] = []  # a stack, with the current one last
        self.capture_mode = 0
        self.default_streams: dict[Any, Any] = {}  # cudaStreamPerThread of each context
        self.null_stream = 0  # what 0 stands for in the current call: C has functions with a per-thread default
        self.in_host_function = False
        # Of the current call, if it came from C.
        self.return_addresses: tuple[int, ...] = ()
        self.holds_gil = False


class Host:
    bridge: ClassVar[Any] = None
    """The C front end's library, once it is loaded in this process."""

    def __init__(self) -> None:
        # Not a threading.local: that is cleared before the destructors of the user's own thread-locals have run.
        self._threads: dict[int, Thread] = {}
        self._next = self._end = 0
        self._kept: dict[bytes, int] = {}

    def thread(self) -> Thread:
        """Return the thread that is making the current call."""
        thread = self._threads.get(get_native_id())
        if thread is None:
            for ended in self._threads.keys() - map(int, listdir("/proc/self/task")):
                del self._threads[ended]
            thread = self._threads[get_native_id()] = Thread()
        return thread

    def threads(self) -> list[Thread]:
        return list(self._threads.values())

    def caller(self) -> Caller:
        frames = ((frame.f_code, line) for frame, line in walk_stack(sys._getframe()))
        python = ((code.co_filename, line or 0, code.co_qualname) for code, line in frames)
        return Caller(self.thread().return_addresses, tuple(each for each in python if not is_harness(each[0])))

    def memory_map(self) -> str:
        return Path("/proc/self/maps").read_text(errors="surrogateescape")

    def guard(self, address: int, size: int, protection: int) -> None:
        """Protect pages that came from `allocate`. The caller's first use of one is reported, and then goes ahead."""
        if self.bridge:
            self.bridge.faultcuda_guard(c_size_t(address), c_size_t(size), c_size_t(protection))

    def syncing_registered_memory(self) -> AbstractContextManager[None]:
        """For a block in which work may run."""
        return nullcontext()

    def forked(self, thread: Thread) -> None:
        """Forget every thread but `thread`, which goes on alone in a forked child."""
        self._threads = {get_native_id(): thread}

    def read_into(self, target: memoryview, address: int) -> None:
        """Copy from the caller's memory. Here and in `write`, a bad address raises INVALID_VALUE and does not crash."""
        _transfer(_readv, target, address)

    def write(self, address: int, source: memoryview) -> None:
        _transfer(_writev, source, address)

    def read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self.read_into(memoryview(data), address)
        return data

    def read_text(self, address: int) -> bytes:
        """Return a C string. No page beyond its end is read."""
        text = bytearray()
        while b"\0" not in (page := self.read(address + len(text), PAGESIZE - (address + len(text)) % PAGESIZE)):
            text += page
            require(len(text) < _LARGEST_TRANSFER)
        return bytes(text + page.partition(b"\0")[0])

    def keep(self, data: bytes) -> int:
        """Return an address at which the caller can read these bytes from now on."""
        if data not in self._kept:
            self._kept[data] = self.allocate(len(data))
            self.view(self._kept[data], len(data))[:] = data
        return self._kept[data]

    def allocate(self, size: int) -> int:
        """Return whole pages that the caller and the simulator can dereference. No address is used twice."""
        size += -size % PAGESIZE + PAGESIZE
        if self._next + size > self._end:
            length = max(size, _ARENA)
            start = _mmap(None, length, PROT_READ | PROT_WRITE, LAZY_AND_PRIVATE, -1, 0)
            require(start != -1, OUT_OF_MEMORY)
            self._next, self._end = start, start + length
        self._next += size
        return self._next - size

    def release(self, address: int, size: int) -> None:
        _madvise(address, size, MADV_DONTNEED)

    def share(self, address: int, size: int, writable: bool) -> memoryview:
        """Return the bytes of memory that the caller registers, all of which must be mapped."""
        require(_madvise(address - address % PAGESIZE, size + address % PAGESIZE, MADV_NORMAL) == 0)
        for end in address, address + size - 1:
            byte = self.read(end, 1)
            if writable:
                self.write(end, memoryview(byte))
        return self.view(address, size)

    def view(self, address: int, size: int) -> memoryview:
        """Return the bytes of memory that came from `allocate`."""
        return _EVERYTHING[address - PAGESIZE : address - PAGESIZE + size]

    def print(self, text: bytes) -> None:
        """Write a kernel's output to the caller's stdout."""
        while text:
            text = text[write(1, text) :]

    def call(self, function: int, *arguments: int) -> None:
        """Run one of the caller's C functions to its end. The simulator's lock is not held."""
        CFUNCTYPE(None, *[c_void_p] * len(arguments))(function)(*arguments)


def _transfer(system_call: Any, local: memoryview, remote: int) -> None:
    done, total = 0, len(local)
    while done < total:
        here, size = addressof(c_char.from_buffer(local, done)), min(total - done, _LARGEST_TRANSFER)
        require(0 < remote < 1 << 63)
        moved = system_call(getpid(), pack("2Q", here, size), _ONE, pack("2Q", remote + done, size), _ONE, _NO_FLAGS)
        if moved < 0 and get_errno() != EFAULT:  # a sandbox forbids the system call, so trust the address as CUDA does
            memmove(*((here, remote + done) if system_call is _readv else (remote + done, here)), size)
        elif moved != size:
            raise StatusError(INVALID_VALUE)
        done += size
