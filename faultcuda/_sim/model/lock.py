"""The one lock that every call holds.

The cycle collector is paused with it. A real CUDA call never runs a destructor halfway through, and one that did
could free what the running kernel uses, or wait for a lock of the user's while this one is held.
"""

from gc import disable, enable, isenabled
from threading import Condition, RLock

_POLL_SECONDS = 0.01  # a stream may wait for a value that the host writes without telling anyone


class Lock:
    def __init__(self) -> None:
        self._mutex = RLock()
        self._changed = Condition(self._mutex)
        self._was_collecting: list[bool] = []

    def __enter__(self) -> None:
        self._mutex.acquire()
        self._was_collecting.append(isenabled())
        disable()

    def __exit__(self, *_: object) -> None:
        if self._was_collecting.pop():
            enable()
        self._mutex.release()

    def wait(self) -> None:
        """Let other threads in until one of them calls `notify`, or a moment has passed."""
        mine, self._was_collecting = self._was_collecting, []
        if mine[0]:
            enable()
        try:
            self._changed.wait(_POLL_SECONDS)
        finally:
            mine[0] = isenabled()
            disable()
            self._was_collecting = mine

    def notify(self) -> None:
        self._changed.notify_all()


LOCK = Lock()
