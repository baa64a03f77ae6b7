"""What Linux can tell of processes and their threads."""

import ctypes
import os
import signal
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
libc = ctypes.CDLL(None, use_errno=True)


def die_with_parent(number: signal.Signals = signal.SIGKILL) -> None:
    """Have this signal sent to this process when its parent ends."""
    libc.prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of each descendant that loses its own, as a daemon does."""
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(pid: int, but: int = 0) -> list[int]:
    """Return its children, their children and so on, each before those that it started. Leave `but` and its own out."""
    found = [pid]
    for parent in found:
        found += (child for child in _children(parent) if child != but)
    return found[1:]


def is_runnable(thread_id: int) -> bool:
    """Return whether the thread is running, or waits only for a core or a disk."""
    return _status_fields(thread_id)[:1] in ([b"R"], [b"D"])


def waits_for_a_core(pid: int) -> dict[str, float]:
    """Return the seconds that each thread of the process and its descendants has waited for a core."""
    statistics = {
        thread: _read(f"{thread}/schedstat").split() for each in (pid, *descendants(pid)) for thread in _threads(each)
    }
    return {thread: int(numbers[1]) / 1e9 for thread, numbers in statistics.items() if numbers}


def longest_delay(pid: int, before: dict[str, float]) -> float:
    """Return the most that any of those threads has waited since `waits_for_a_core` returned `before`."""
    return max((seconds - before.get(thread, 0) for thread, seconds in waits_for_a_core(pid).items()), default=0)


def catches(pid: int, number: int) -> bool:
    """Return whether the process has a handler for the signal."""
    mask = _read(f"/proc/{pid}/status").partition(b"SigCgt:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> (number - 1) & 1)


def is_own_user(peer: socket.socket) -> bool:
    """Return whether the process at the other end is this user's. Anyone can connect to a socket that has no file."""
    _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def writers(path: str) -> Iterator[int]:
    """Yield the processes that have the file open for writing."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for descriptor in os.scandir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    # The link's permissions show how the file was opened.
                    if os.readlink(descriptor) == path and descriptor.stat(follow_symlinks=False).st_mode & 0o200:
                        yield int(pid)


def _children(pid: int) -> list[int]:
    if _KERNEL_LISTS_CHILDREN:
        return [int(child) for thread in _threads(pid) for child in _read(f"{thread}/children").split()]
    everyone = map(int, filter(str.isdigit, os.listdir("/proc")))
    return [each for each in everyone if _status_fields(each)[1:2] == [b"%d" % pid]]


def _status_fields(pid: int) -> list[bytes]:
    """Return the fields of its `stat` after the name: the state, the parent's id and so on."""
    return _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def _threads(pid: int) -> list[str]:
    with suppress(OSError):
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def _read(path: str) -> bytes:
    """Return nothing if the process has gone."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
