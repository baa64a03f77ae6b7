"""A fault while it is armed: its count of matches, and its budget."""

from threading import RLock
from typing import Protocol

from .._records import Call
from .._rules import Fault, kernel_matches
from .log import Log


class Tally(Protocol):
    @property
    def matches(self) -> int: ...

    def next_match(self) -> int:
        """Count a match, and return its number."""

    def charge(self, size: int) -> int:
        """Add to the bytes in use, and return them."""


class LocalTally:
    def __init__(self) -> None:
        self.matches = self._used = 0
        self._lock = RLock()

    def next_match(self) -> int:
        with self._lock:
            self.matches = match = self.matches + 1
        return match

    def charge(self, size: int) -> int:
        with self._lock:
            self._used = used = self._used + size
        return used


class Armed:
    def __init__(self, fault: Fault, tally: Tally, log: Log) -> None:
        self.log = log
        self.fault = fault
        self.spec = str(fault)
        self.tally = tally
        self.firings = 0
        self._places: dict[str, bool] = {}

    @property
    def needs_whole_stacks(self) -> bool:
        return bool(self.fault.at or self.fault.stack)

    def selects_site(self, call: Call) -> bool:
        """What can be told from the stack alone."""
        selected = self._places.get(call.stack_id)
        if selected is None:
            at, stack = self.fault.at, self.fault.stack
            selected = self._places[call.stack_id] = stack in (None, call.stack_id) and (
                not at or at.matches(call.stack)
            )
        return selected

    def selects(self, size: int, kernel: str, thread: str) -> bool:
        fault = self.fault
        return (
            size >= fault.min_size
            and fault.thread in (None, thread)
            and (fault.kernel is None or kernel_matches(kernel, fault.kernel))
        )
