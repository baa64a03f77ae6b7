"""faultcuda's own forks. CUDA does not survive a program's fork, but trials rely on the simulator surviving these."""

import ctypes
import os
import re
import threading
from pathlib import Path

_OMP_PAUSE_SOFT = 1
_thread = threading.local()


def own_fork() -> int:
    """Fork as `os.fork` does."""
    _thread.is_forking = True
    try:
        return os.fork()
    finally:
        _thread.is_forking = False


def is_own_fork() -> bool:
    """For the handlers of `os.register_at_fork`."""
    return getattr(_thread, "is_forking", False)


def end_openmp_threads() -> None:
    """GNU's OpenMP would wait for them for ever in a fork. It starts them again when it needs them."""
    if len(os.listdir("/proc/self/task")) > 1:
        for path in set(re.findall(rb"/.*/libgomp[^/\n]*\.so[.\d]*$", Path("/proc/self/maps").read_bytes(), re.M)):
            getattr(ctypes.CDLL(os.fsdecode(path)), "omp_pause_resource_all", int)(_OMP_PAUSE_SOFT)
