"""Starting the process that answers C's questions: what a spec means, and whether a fault selects a call.

Both then mean the same as in the Python shim, and C needs no reader of debug information. A thread could not do this:
the caller may hold the GIL, or a lock that the GIL's holder is waiting for.
"""

import os
import socket
import subprocess
import sys
import threading
from functools import cache

VARIABLE = "FAULTCUDA_MATCHER"
"""Gives a command the name of the socket, for the faults that it arms itself."""

# The fork makes it no child of the program's, which may wait for all of its children.
# Most commands never ask, so nothing is imported until one does.
_START = f"""
import os, select, sys
if os.fork() or sys.stdin in select.select([int(sys.argv[1]), sys.stdin], [], [])[0]:
    os._exit(0)
sys.path[:] = sys.argv[2:]
from {__package__}.matcher_server import serve
serve()
"""
_starting = threading.Lock()


def address() -> bytes:
    """The name of its socket. It is started once, and lives as long as this process and its forks."""
    with _starting:
        return _start()


@cache
def _start() -> bytes:
    lifeline, _kept_open = os.pipe()
    home = __file__.rsplit(os.sep, 4)[0]  # An editable install is found through `site`, which would run hooks.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen(socket.SOMAXCONN)
        subprocess.run(
            [sys.executable, "-I", "-S", "-c", _START, str(listener.fileno()), *filter(os.path.isabs, sys.path), home],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env={**os.environ, "LD_PRELOAD": ""},
            start_new_session=True,
        )
        os.close(lifeline)
        return bytes(listener.getsockname()[1:])
