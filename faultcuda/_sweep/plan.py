"""Which faults a sweep tries."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._catalog import Error, bindings, describe, find_error, status_error
from .._errors import UsageError
from .._options import Options
from .._records import Call, Reached
from .._rules import ONWARD, Fault, default_times

ERRORS = {
    "destroy": ["unloading"],
    "malloc": ["oom"],
    "host_malloc": ["oom"],
    "create": ["oom"],
    "launch": ["no_kernel_image"],
    "sync": ["illegal_address"],
    "capture": ["capture_invalidated"],
    "init": ["no_device"],
    "copy": ["invalid_value", "illegal_address"],
}
_ALLOCATIONS = ("malloc", "host_malloc")


class Planned(NamedTuple):
    round: int
    """Every stack gets its first trial before any gets its second, so that `max-trials` cuts the least useful."""
    call: Call
    fault: Fault


def plan(reached: Iterable[Reached], depth: str, only: list[Path]) -> tuple[list[Planned], list[Call]]:
    """The trials, and the calls that get none."""
    calls: dict[tuple[str, str | None], Call] = {}
    counts: dict[tuple[str, str | None], int] = {}
    for each in reached:
        key = each.call.stack_id, each.call.family
        calls.setdefault(key, each.call)
        counts[key] = counts.get(key, 0) + each.count
    trials: list[Planned] = []
    unswept = []
    for key, call in calls.items():
        if not describe(call.function).can_fail:
            continue
        errors = _errors(call, depth)
        if errors and (not only or _is_made_from(call, only)):
            trials += _trials(call, counts[key], errors, depth)
        else:
            unswept.append(call)
    return trials, unswept


def _errors(call: Call, depth: str) -> list[Error]:
    errors = list(map(find_error, ERRORS.get(call.family or "", [])))
    if depth == "full":
        errors += map(status_error, bindings.documented_errors(call.function))
    return list(dict.fromkeys(errors))


def _is_made_from(call: Call, places: list[Path]) -> bool:
    return any(Path(frame.path).resolve().is_relative_to(place) for frame in call.stack for place in places)


def _trials(call: Call, count: int, errors: list[Error], depth: str) -> Iterator[Planned]:
    calls = call.family or call.function
    occurrences = range(1, count + 1) if depth == "full" else sorted({1, min(2, count), count})
    variants = [(error, default_times(calls, error, None)) for error in errors]
    if call.family in _ALLOCATIONS:
        variants.append((errors[0], ONWARD))
    faults = (
        Fault(calls, error, stack=call.stack_id, nth=nth, times=times)
        for nth in occurrences
        for error, times in variants
    )
    return (Planned(index, call, fault) for index, fault in enumerate(faults))


def resolve_only(options: Options) -> list[Path]:
    """A path that does not exist would make the sweep try nothing."""
    paths = [Path(path).expanduser() for path in options.only]
    for path in paths:
        if not path.exists():
            raise UsageError(f"only={str(path)!r}: there is no such file or folder in {Path.cwd()}.")
    return [path.resolve() for path in paths]
