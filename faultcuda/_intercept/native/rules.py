"""A fault in the form in which C reads it."""

import os
from collections.abc import Callable
from typing import Any

from faultcuda._catalog import LIBRARIES, Effect, describe, driver_calls
from faultcuda._errors import UsageError
from faultcuda._faults import EXIT, MAX_RULES, Fault, Twin

from . import matcher
from .layout import struct

TOO_MANY = f"at most {MAX_RULES} faults can be armed at once. Merge some, or arm them in turn."


def encode(fault: Fault, matcher_address: Callable[[], bytes] = matcher.address) -> Any:
    """Return the fault as a `struct rule`."""
    scope, onward = fault.scope, fault.onward_scope
    # C cannot tell a program's call to the driver from the one that its statically linked runtime makes for it.
    behind = driver_calls(scope.function) if scope.function else []
    is_ambiguous = any(Effect.asked_by_runtime in describe(name).effects for name in behind)
    rule = struct("rule")(
        error=fault.error.number,
        statuses=tuple(fault.error.status_in(library) for library in LIBRARIES),
        sticky=fault.error.sticky,
        breaks_capture=fault.error.breaks_capture,
        at_exit=fault.calls == EXIT,
        all_fallible=scope.all_fallible,
        library=sum(1 << index for index, each in enumerate(LIBRARIES) if each.name == scope.library),
        needs=scope.needs.value if scope.needs else 0,
        reaches_pools=fault.reaches_pools,
        is_for_one_stack=fault.stack is not None,
        twin_skipped=fault.twin == Twin.SKIPPED,
        twin_performed=fault.twin == Twin.PERFORMED,
        family=scope.family.encode(),
        functions=f" {' '.join([scope.function, *behind])} ".encode() if scope.function else b"",
        onward=onward is not None,
        onward_family=onward.family.encode() if onward else b"",
        nth=fault.nth,
        times=fault.times if isinstance(fault.times, int) else 0,
        min_size=fault.min_size,
        limited=fault.memory_limit is not None,
        limits_device_memory=fault.limits_device_memory,
        memory_limit=fault.memory_limit or 0,
        thread=thread_name(fault.thread or ""),
        matcher_socket=matcher_address() if fault.at or fault.kernel or fault.stack or is_ambiguous else b"",
    )
    spec = os.fsencode(str(fault))
    if len(spec) >= type(rule).spec.size:
        raise UsageError(f"a spec has fewer than {type(rule).spec.size} bytes, and this one has {len(spec)}.")
    rule.spec = spec
    return rule


def thread_name(name: str) -> bytes:
    """Return as much of a thread's name as C compares."""
    return os.fsencode(name)[: struct("rule").thread.size - 1]
