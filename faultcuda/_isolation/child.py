"""A child process in a group of its own, and how it ended."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_POLL = 0.05
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


class Child:
    """It replies by writing a byte to a pipe. It is not reaped until `reap`, so its id cannot go to a stranger."""

    def __init__(self, pid: int, replies: int, reap: Callable[[], object]) -> None:
        self.pid = pid
        self._replies = replies
        self._reap = reap

    @classmethod
    def fork(cls, work: Callable[[], None]) -> "Child":
        """The child replies when `work` returns, and runs none of the parent's exit handlers."""
        replies, reply = os.pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        # Python warns of any other thread. The callers know that theirs do not matter.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if pid == 0:
            leave = os._exit
            try:
                os.setpgid(0, 0)
                die_with_parent()
                work()
                os.write(reply, b".")
            except BaseException:
                traceback.print_exc()
            finally:
                leave(1)
        os.close(reply)
        with suppress(OSError):  # Both sides do this, so that neither can act before it is done.
            os.setpgid(pid, pid)
        return cls(pid, replies, lambda: os.waitpid(pid, 0))

    @classmethod
    def spawn(cls, command: Callable[[int], list[str]], **popen: Any) -> "Child":
        """`command` is given the descriptor to reply on."""
        replies, reply = os.pipe()
        try:
            inherited = (reply, *popen.pop("pass_fds", ()))
            popen = {"stdin": subprocess.DEVNULL, "process_group": 0, **popen}
            process = subprocess.Popen(command(reply), pass_fds=inherited, **popen)
        except BaseException:
            os.close(replies)
            raise
        finally:
            os.close(reply)
        return cls(process.pid, replies, process.wait)

    def await_reply(self, limit: float) -> bytes:
        """Empty if the child ended or the time ran out. Its own children may hold the pipe open, so poll as well."""
        deadline = time.monotonic() + limit
        pipe = select.poll()
        pipe.register(self._replies)
        while (left := deadline - time.monotonic()) > 0:
            ended = self.exit_code() is not None
            if pipe.poll(0 if ended else 1000 * min(left, _POLL)):
                if reply := os.read(self._replies, 1):
                    return reply
                time.sleep(0.001)
            if ended:
                break
        return b""

    def exit_code(self) -> int | None:
        """Negative for a signal, and None while it runs."""
        state = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return state and (state.si_status if state.si_code == os.CLD_EXITED else -state.si_status)

    def kill(self) -> None:
        """End it and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> None:
        self.kill()
        self._reap()
        os.close(self._replies)
