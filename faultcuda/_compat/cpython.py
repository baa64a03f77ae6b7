"""What faultcuda needs of CPython's standard library that has no public name."""

import ctypes
import io
import linecache
import os
import subprocess
import threading
from collections.abc import Callable


def before_exit_begins(act: Callable[[], None]) -> None:
    """Have `act` called before Python joins its threads, which is earlier than any `atexit` handler runs."""
    join_threads = vars(threading)["_shutdown"]

    def shut_down() -> None:
        act()
        join_threads()

    vars(threading)["_shutdown"] = shut_down


def before_ctypes_opens(choose: Callable[[str], str]) -> None:
    """Have `ctypes.CDLL` open the library that `choose` returns for the one that it was asked for."""
    dlopen = vars(ctypes)["_dlopen"]
    vars(ctypes)["_dlopen"] = lambda path, *mode: dlopen(path and choose(os.fsdecode(path)), *mode)


def provide_source(path: str, text: str) -> None:
    """Have `linecache` give this text for a file, whatever is on disk."""
    vars(linecache)["cache"][path] = len(text), None, io.StringIO(text).readlines(), path


def interpreter_flags() -> list[str]:
    """Return the options that this Python was started with, such as `-O` and `-X dev`."""
    return list(vars(subprocess)["_args_from_interpreter_flags"]())


def is_foreign(thread: threading.Thread) -> bool:
    """Return whether `threading` did not start it, and only heard of it later."""
    return isinstance(thread, vars(threading)["_DummyThread"])
