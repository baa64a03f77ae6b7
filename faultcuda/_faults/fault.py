"""One fault: which calls, which error, where and when. Both shims take its meaning from here and from the catalog."""

import re
from dataclasses import dataclass, fields
from enum import StrEnum, auto
from typing import NamedTuple

from faultcuda._catalog import (
    ANY,
    FAMILIES,
    REDIRECTED,
    UNLOADING,
    Effect,
    Error,
    Function,
    describe,
    redirected_library_of,
    unversioned,
)
from faultcuda._records import Call

from .places import Place

EXIT = "exit"
"""Stands for any call made once the process has begun to exit."""
MAX_RULES = 64
"""How many faults the native shim can have armed at once."""
MAX_FIRINGS = 1000
"""How many firings of one fault are recorded. It goes on firing after them."""
MAX_BAD_RELEASES = 100
"""How many bad releases of one run are recorded."""
MAX_REAL_ERRORS = 32
"""How many stacks of one run have their errors recorded, if nobody injected those."""


class Repeat(StrEnum):
    """The words that `times` takes in place of a number."""

    ALWAYS = auto()
    """Every matching call from the nth on."""
    ONWARD = auto()
    """The nth matching call, and after it every call of its family, wherever it is made."""


ALWAYS, ONWARD = Repeat.ALWAYS, Repeat.ONWARD


class Twin(StrEnum):
    """A failure has two halves: the call is not made, and it reports an error. A twin has only one of them."""

    SKIPPED = auto()
    """The call is not made, but it reports success and sets no last error."""
    PERFORMED = auto()
    """The call is made, but it reports the error."""


class CallSet(NamedTuple):
    """A set of calls. One is in it if it has what is needed, and any of the other fields says so."""

    all_fallible: bool = False
    family: str = ""
    function: str = ""
    """A name without a version."""
    library: str = ""
    needs: Effect | None = None

    def holds(self, function: Function, family: str | None) -> bool:
        """Return whether a call is in it. `family` is the call's: freeing null is in none, whatever the function."""
        if self.needs and self.needs not in function.effects:
            return False
        if self.library:
            return function.can_fail and redirected_library_of(function.name) is REDIRECTED[self.library]
        if self.all_fallible:
            return function.can_fail
        return family == self.family or function.unversioned_name == self.function


@dataclass(frozen=True)
class Fault:
    calls: str
    """A family, a library, a function or EXIT."""
    error: Error
    at: Place | None = None
    kernel: str | None = None
    thread: str | None = None
    min_size: int = 0
    stack: str | None = None
    nth: int = 1
    times: int | Repeat = 1
    memory_limit: int | None = None
    """If set, a call matches only when it would take the memory allocated under this fault past the limit."""
    twin: Twin | None = None

    @property
    def scope(self) -> CallSet:
        """The calls that count as matches, if they also pass the selectors."""
        calls, needs = self.calls, self.error.needs
        if calls in (ANY, EXIT):
            return CallSet(all_fallible=True, needs=needs)
        if calls in REDIRECTED:
            return CallSet(library=calls, needs=needs)
        return CallSet(family=calls) if calls in FAMILIES else CallSet(function=unversioned(calls), needs=needs)

    @property
    def onward_scope(self) -> CallSet | None:
        """The calls that all fail once the nth match has, whatever the selectors say."""
        return self.scope._replace(family=self.family or "") if self.times == ONWARD else None

    @property
    def family(self) -> str | None:
        """The family that it names, or that of the function that it names."""
        return self.scope.family or describe(self.calls).family

    @property
    def limits_device_memory(self) -> bool:
        """Whether the calls that report the device's memory must agree with its `memory_limit`."""
        return self.memory_limit is not None and self.family != "host_malloc"

    @property
    def reaches_pools(self) -> bool:
        """Whether it fails a request to a pool. A `memory_limit` is on what the pool itself takes from CUDA."""
        names_cuda = self.scope.function and Effect.asks_a_pool not in describe(self.calls).effects
        return self.error.name == "oom" and self.memory_limit is None and not names_cuda

    @property
    def needs_fresh_process(self) -> bool:
        return self.calls in (EXIT, "init")

    def names(self, call: Call) -> bool:
        """Return whether the call is in its scope, whatever the selectors say."""
        return self.scope.holds(describe(call.function), call.family)

    def is_due(self, match: int) -> bool:
        """Return whether the match with this number, counted from 1, fails."""
        return match >= self.nth and (isinstance(self.times, Repeat) or match < self.nth + self.times)

    def __str__(self) -> str:
        """Return the spec that parses to this fault."""
        defaults = {each.name: each.default for each in fields(self)[2:]}
        defaults["times"] = default_times(self.calls, self.error, self.memory_limit)
        changed = {name: value for name, default in defaults.items() if (value := getattr(self, name)) != default}
        words = {self.calls: self.error.name, **changed}
        return ",".join(f"{name}={_escape(str(value))}" for name, value in words.items())


def default_times(calls: str, error: Error, memory_limit: int | None) -> int | Repeat:
    """Return `times` for a spec that does not give it. Unloading and a full device do not pass by themselves."""
    return ALWAYS if error == UNLOADING or calls == EXIT or memory_limit is not None else 1


def _escape(value: str) -> str:
    return re.sub(r"([,\\])", r"\\\1", value)
