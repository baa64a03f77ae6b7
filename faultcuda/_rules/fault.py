"""One fault: which calls, which error, where and when."""

import re
from dataclasses import dataclass, fields

from .._catalog import UNLOADING, Error, Function
from .places import Place

EXIT = "exit"
"""Stands for any call made once the process has begun to exit."""
ALWAYS = "always"
"""Every matching call from the nth on."""
ONWARD = "onward"
"""The nth matching call, and after it every call of its family, wherever it is made."""


@dataclass(frozen=True)
class Fault:
    calls: str
    """A family, a function or EXIT."""
    error: Error
    at: Place | None = None
    kernel: str | None = None
    thread: str | None = None
    min_size: int = 0
    stack: str | None = None
    nth: int = 1
    times: int | str = 1
    memory_limit: int | None = None
    """If set, a call matches only when it would take the memory allocated under this fault past the limit."""

    def covers(self, function: Function) -> bool:
        if self.calls in ("any", EXIT):
            return function.can_fail
        return self.calls in (function.family, function.name)

    def is_due(self, match: int) -> bool:
        """Whether the match with this number, counted from 1, fails."""
        return match >= self.nth and (isinstance(self.times, str) or match < self.nth + self.times)

    @property
    def needs_fresh_process(self) -> bool:
        return self.calls in (EXIT, "init")

    def __str__(self) -> str:
        """The spec that parses to this fault."""
        defaults = {each.name: each.default for each in fields(self)[2:]}
        defaults["times"] = default_times(self.calls, self.error, self.memory_limit)
        changed = {name: value for name, default in defaults.items() if (value := getattr(self, name)) != default}
        words = {self.calls: self.error.name, **changed}
        return ",".join(f"{name}={_escape(str(value))}" for name, value in words.items())


def default_times(calls: str, error: Error, memory_limit: int | None) -> int | str:
    return ALWAYS if error == UNLOADING or calls == EXIT or memory_limit is not None else 1


def _escape(value: str) -> str:
    return re.sub(r"([,\\])", r"\\\1", value)
