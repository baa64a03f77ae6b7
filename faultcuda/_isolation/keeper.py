"""The keeper: a process between faultcuda and its trials.

It starts each trial, learns how that ended, and adopts whatever it leaves running. So nothing outlives a trial, even if
faultcuda is killed, and a project that reaps its own children cannot take a trial's exit status away.
"""

import ctypes
import gc
import os
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from faultcuda._errors import InternalError

from .own_forks import end_openmp_threads, own_fork
from .processes import adopt_orphans, descendants, die_with_parent, libc, longest_delay, waits_for_a_core

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_END, _CLOSE = "end", "close"
_LONGEST_POLL = 3600
_PATIENCE = 2
_SIGSET_BYTES = 128
# coverage.py may have replaced `os._exit`, and would be killed half way through saving its data.
_leave: Callable[[int], NoReturn] = ctypes.PyDLL(None)._exit


@dataclass
class Launcher:
    """The two ways to start a child, for use inside the keeper. Each returns the child's id."""

    replies: int
    """The child may write a byte here to say that it has done what it was asked."""
    _parent: "Connection"
    _wake_up: int
    _signal_mask: Iterable[int]
    _ignores_children: bool
    spare: int = 0
    """A fork that waits to be the next child. It is not killed with the present one."""
    when_idle: Callable[[], None] | None = None
    """It is called once the parent has the child's id."""

    def fork(self, work: Callable[[], None]) -> int:
        """The child replies when `work` returns, and runs none of the parent's exit handlers."""
        if pid := own_fork():
            return pid
        try:
            os.setpgid(0, 0)
            die_with_parent()
            self._parent.close()
            os.close(self._wake_up)
            if self._ignores_children:
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)
            work()
            os.write(self.replies, b".")
        finally:
            _leave(1)

    def spawn(
        self, command: list[str], environment: Mapping[str, str], outputs: Sequence[Path], inherited: Iterable[int]
    ) -> int:
        """The command gets no input, and appends its output and its errors to the two files of `outputs`."""
        appends = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        streams = [(os.devnull, os.O_RDONLY), *((path, appends) for path in outputs)]
        for descriptor in inherited:
            os.set_inheritable(descriptor, True)
        return os.posix_spawnp(
            command[0],
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_OPEN, number, *stream, 0o600) for number, stream in enumerate(streams)],
            setpgroup=0,
            setsigmask=self._signal_mask,
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these, and other programs expect them.
        )


class Keeper:
    """The parent's side. It has one child at a time."""

    def __init__(
        self,
        start: Callable[[Launcher, Any], int],
        after_parent: Callable[[], None] = lambda: None,
        descriptors: Iterable[int] | None = None,
    ) -> None:
        """Both functions run in the keeper: `start` for each child, and `after_parent` if the parent is killed.

        If `descriptors` are given it closes all others, so as to hold none of the project's files or sockets open.
        """
        from multiprocessing.connection import Pipe

        self.connection, theirs = Pipe()
        self.replies, reply = os.pipe()
        os.set_blocking(self.replies, False)
        sys.stdout.flush()
        sys.stderr.flush()
        end_openmp_threads()
        parent, mask = os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            # Python warns of any other thread. The callers know that theirs do not matter.
            with warnings.catch_warnings(action="ignore"):
                self.pid = own_fork()
            if not self.pid:
                if descriptors is not None:
                    _close_all_but({0, 1, 2, theirs.fileno(), reply, *descriptors})
                _Inside(parent, theirs, reply, mask).serve(start, after_parent)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        os.close(reply)

    def processes(self) -> list[int]:
        """Return its id and those of all that it keeps."""
        return [self.pid, *descendants(self.pid)]

    def start(self, order: object = None) -> "Child":
        """Have `start` called with the order. What it raises is raised here."""
        self.connection.send([order])
        answer = self.receive()
        if isinstance(answer, BaseException):
            raise answer
        return Child(answer, self)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise InternalError("the process that keeps its trials was killed") from None

    def close(self) -> None:
        with suppress(OSError):
            self.connection.send(_CLOSE)
        with suppress(ChildProcessError):  # The project has reaped it.
            os.waitpid(self.pid, 0)
        self.connection.close()
        os.close(self.replies)


def _close_all_but(kept: set[int]) -> None:
    """Each is pointed at /dev/null, since a number that is free again could be closed twice."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept - {null}:
        os.dup2(null, descriptor, inheritable=False)


class Child:
    def __init__(self, pid: int, keeper: Keeper) -> None:
        self.pid = pid
        self.exit_code: int | None = None
        """Negative for a signal, and None while it runs."""
        self._keeper = keeper
        self._began = time.monotonic()
        self._waits: dict[str, float] = {}

    def restart_clock(self) -> None:
        self._began, self._waits = time.monotonic(), waits_for_a_core(self.pid)

    def await_reply(self, limit: float, was_held_up: Callable[[], bool] = bool) -> bytes:
        """Return its reply, or nothing if it ends or has had `limit` seconds.

        Time that it spends waiting for a core does not count, and the clock starts again if it `was_held_up`.
        """
        delay = 0.0
        while not (reply := self._poll(self._began + limit + delay)) and self.exit_code is None:
            if was_held_up():
                self.restart_clock()
            delay = longest_delay(self.pid, self._waits)
            if time.monotonic() - self._began - delay >= limit:
                break
        return reply

    def end(self) -> None:
        """Kill it and all that it started."""
        self._keeper.connection.send(_END)
        if not self._keeper.connection.poll(_PATIENCE) and self.pid in self._keeper.processes():
            # The keeper may be forking a spare, in a native handler that waits for a lock of this child's.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        while self._keeper.receive() != _END:
            pass
        with suppress(BlockingIOError):
            os.read(self._keeper.replies, select.PIPE_BUF)

    def _poll(self, deadline: float) -> bytes:
        keeper, poll = self._keeper, select.poll()
        poll.register(keeper.replies, select.POLLIN)
        poll.register(keeper.connection, select.POLLIN)
        left = min(max(deadline - time.monotonic(), 0.001), _LONGEST_POLL)
        if self.exit_code is None and keeper.connection.fileno() in dict(poll.poll(1000 * left)):
            self.exit_code = keeper.receive()
        with suppress(BlockingIOError):
            return os.read(keeper.replies, 1)
        return b""


class _Inside:
    """The keeper itself. Every signal is blocked, and SIGCHLD is read from a descriptor."""

    def __init__(self, parent: int, connection: "Connection", replies: int, signal_mask: Iterable[int]) -> None:
        self._parent, self._connection, self._replies, self._signal_mask = parent, connection, replies, signal_mask
        self._child = 0

    def serve(self, start: Callable[[Launcher, Any], int], after_parent: Callable[[], None]) -> NoReturn:
        has_lost_parent = False
        try:
            gc.freeze()  # The parent's garbage has finalizers, which are not this process's to run.
            self._obey(start)
        except (EOFError, ConnectionError):
            has_lost_parent = True  # A dying process closes its descriptors before its children get another parent.
        finally:
            with suppress(BaseException):
                while self._kill_descendants():
                    with suppress(ChildProcessError):
                        os.wait()
                if has_lost_parent or os.getppid() != self._parent:
                    after_parent()
            _leave(0)

    def _obey(self, start: Callable[[Launcher, Any], int]) -> None:
        os.setpgid(0, 0)
        adopt_orphans()
        die_with_parent(signal.SIGCHLD)
        if ignores_children := signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signals = ctypes.create_string_buffer(_SIGSET_BYTES)
        libc.sigaddset(signals, int(signal.SIGCHLD))
        wake_up = libc.signalfd(-1, signals, os.O_CLOEXEC)
        launch = Launcher(self._replies, self._connection, wake_up, self._signal_mask, ignores_children)
        poll = select.poll()
        poll.register(wake_up, select.POLLIN)
        poll.register(self._connection, select.POLLIN)
        while os.getppid() == self._parent:
            if wake_up in dict(poll.poll()):
                os.read(wake_up, select.PIPE_BUF)
                self._reap()
            elif (message := self._connection.recv()) == _CLOSE:
                return
            elif message == _END:
                self._end_child(launch.spare)
            else:
                try:
                    answer = self._child = start(launch, *message)
                except Exception as error:
                    answer = error  # type: ignore[assignment]
                self._connection.send(answer)
                if launch.when_idle:
                    with suppress(OSError):
                        launch.when_idle()
                    launch.when_idle = None

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._connection.send(os.waitstatus_to_exitcode(ended[1]))

    def _end_child(self, spare: int) -> None:
        """The child itself is reaped later, since the kernel takes as long to clear it away as a trial lasts."""
        child, self._child = self._child, 0
        self._kill_descendants(spare)
        while self._kill_descendants(spare) - {child}:
            time.sleep(0.001)
            self._reap()
        self._connection.send(_END)

    def _kill_descendants(self, spare: int = 0) -> set[int]:
        """Return those that are left to reap."""
        killed = set()
        for pid in descendants(os.getpid(), spare):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
                killed.add(pid)
        return killed
