"""The one lock that every call holds.

The cycle collector is paused with it. A real CUDA call never runs a destructor halfway through, and one that did
could free what the running kernel uses, or wait for a lock of the user's while this one is held.
"""

from _thread import LockType, RLock, allocate_lock
from gc import disable, enable, isenabled
from sys import is_finalizing


class Lock:
    def __init__(self) -> None:
        self._mutex = RLock()
        self._was_collecting: list[bool] = []  # for each time that the holder has entered
        self._sleepers: list[LockType] = []

    def __enter__(self) -> None:
        if not self._mutex.acquire(not is_finalizing()):
            self._mutex = RLock()  # its holder is a daemon thread, which Python has stopped for good
            self._mutex.acquire()
            self._was_collecting = []
        self._was_collecting.append(isenabled())
        disable()

    def __exit__(self, *_: object) -> None:
        if self._was_collecting.pop():
            enable()
        self._mutex.release()

    def wait(self, seconds: float) -> None:
        """Let other threads in until one of them calls `notify`, or the time is up."""
        alarm, depth = allocate_lock(), len(self._was_collecting)
        alarm.acquire()
        self._sleepers.append(alarm)
        for _ in range(depth):
            self.__exit__()
        try:
            alarm.acquire(timeout=seconds)
        finally:
            for _ in range(depth):
                self.__enter__()
            self._sleepers = [each for each in self._sleepers if each is not alarm]

    def notify(self) -> None:
        while self._sleepers:
            self._sleepers.pop().release()


LOCK = Lock()
