"""The answers to csrc/matcher.c. A question is fields between zero bytes, of which the first is its topic."""

import os
import select
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from faultcuda._catalog import KINDS
from faultcuda._errors import UsageError
from faultcuda._faults import EXIT, Fault, Spec, kernel_matches, parse_spec
from faultcuda._isolation import is_own_user
from faultcuda._records import user_frames

from . import rules
from .runtime_queries import is_runtime_query
from .stacks import RawFrame, describe_stack, is_pooled, stack_id
from .symbols import demangle

_YES, _NO = b"y", b"n"


def serve() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with suppress(OSError), listener.accept()[0] as line, line.makefile("rb") as question:
            if is_own_user(line):
                with suppress(ValueError, LookupError, TypeError):  # Its asker was killed part-way.
                    topic, *fields = question.read().split(b"\0")
                    line.sendall(_ANSWERS[topic](*fields))


def _selects(spec: bytes, function: bytes, kernel: bytes, *fields: bytes) -> bytes:
    """Say whether a fault's `at=`, `kernel=` and `stack=` select a call."""
    fault, frames = parse_spec(os.fsdecode(spec)).faults[0], _frames(fields)
    is_selected = (
        fault.stack in (None, stack_id(function.decode(), frames))
        and (fault.kernel is None or kernel_matches(demangle(kernel), fault.kernel))
        and (fault.at is None or fault.at.matches(describe_stack(frames)))
        and not _is_behind_another_call(fault, function.decode(), frames)
    )
    return _YES if is_selected else _NO


def _is_behind_another_call(fault: Fault, function: str, frames: list[RawFrame]) -> bool:
    """Return whether the fault names a function of the runtime, and the runtime made this driver call for itself."""
    return fault.scope.function not in ("", function) and is_runtime_query(
        function, describe_stack(frames), if_stripped=False
    )


def _rules(text: bytes, free_slots: bytes, own_socket: bytes) -> bytes:
    """Give the rules for a `faultcuda::inject`, or the reason to refuse it."""
    try:
        spec = parse_spec(os.fsdecode(text))
        _require_scopable(spec, int(free_slots))
        return _YES + b"".join(bytes(rules.encode(fault, lambda: own_socket)) for fault in spec.faults)
    except UsageError as error:
        return _NO + os.fsencode(str(error))


def _require_scopable(spec: Spec, free_slots: int) -> None:
    for part in *spec.conditions, *(fault for fault in spec.faults if fault.calls == EXIT):
        raise UsageError(f"{part} holds for a whole process, not for a scope. Use `faultcuda run --inject={part}`.")
    if spec.isolate and not any(fault.needs_fresh_process for fault in spec.faults):
        raise UsageError(
            "isolate= is for pytest. Leave it out: `faultcuda sweep` gives each test a process of its own."
        )
    if len(spec.faults) > free_slots:
        raise UsageError(rules.TOO_MANY)


def _resource(kind_number: bytes, function: bytes, kernel: bytes, *fields: bytes) -> bytes:
    """Give a live resource's kind and the line that acquired it, unless programs or frameworks keep such things."""
    kind, frames = list(KINDS.values())[int(kind_number)], _frames(fields)
    if kind.lasting or is_pooled(frames):
        return _NO
    site = next((frame.location(Path.cwd()) for frame in user_frames(describe_stack(frames))), "")
    return _YES + os.fsencode(f"{kind.name}\0{site}")


def _frames(fields: Sequence[bytes]) -> list[RawFrame]:
    return [RawFrame.decode(fields[i], int(fields[i + 1]), fields[i + 2]) for i in range(0, len(fields) - 2, 3)]


_ANSWERS: dict[bytes, Callable[..., bytes]] = {b"selects": _selects, b"rules": _rules, b"resource": _resource}
