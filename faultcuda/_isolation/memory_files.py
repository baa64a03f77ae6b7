"""Files that live in memory and have no name."""

import ctypes
import os

from .processes import libc

_CLOSE_ON_EXEC = 1


def open_memory_file() -> int:
    """Return its descriptor. conda's Pythons are built for an old glibc, and so lack `os.memfd_create`."""
    descriptor: int = libc.memfd_create(b"faultcuda", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
