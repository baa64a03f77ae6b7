"""A fault in the form in which C reads it."""

import os
from typing import Any

from .._catalog import FAMILIES, describe, driver_calls
from .._errors import UsageError
from .._rules import EXIT, ONWARD, Fault
from . import matcher
from .layout import struct

MAX_RULES = 64
TOO_MANY = f"at most {MAX_RULES} faults can be armed at once. Merge some, or arm them in turn."


def encode(fault: Fault) -> Any:
    rule = struct("rule")(
        driver_error=fault.error.driver,
        runtime_error=fault.error.runtime,
        sticky=fault.error.sticky,
        breaks_capture=fault.error.breaks_capture,
        at_exit=fault.calls == EXIT,
        nth=fault.nth,
        times=fault.times if isinstance(fault.times, int) else 0,
        onward=fault.times == ONWARD,
        min_size=fault.min_size,
        limited=fault.memory_limit is not None,
        memory_limit=fault.memory_limit or 0,
        thread=thread_name(fault.thread or ""),
        matcher=matcher.address() if fault.at or fault.kernel or fault.stack else b"",
    )
    if fault.calls in (*FAMILIES, EXIT):
        rule.family = fault.calls.replace(EXIT, "any").encode()
    else:
        # The shim knows a function by its name without a version.
        names = [name.partition("_")[0] for name in (fault.calls, *driver_calls(fault.calls))]
        rule.family, rule.functions = (describe(fault.calls).family or "").encode(), f" {' '.join(names)} ".encode()
    spec = os.fsencode(str(fault))
    if len(spec) >= type(rule).spec.size:
        raise UsageError(f"a spec has fewer than {type(rule).spec.size} bytes, and this one has {len(spec)}.")
    rule.spec = spec
    return rule


def thread_name(name: str) -> bytes:
    return os.fsencode(name)[: struct("rule").thread.size - 1]
