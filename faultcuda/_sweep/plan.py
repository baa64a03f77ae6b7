"""Which faults a sweep tries."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from faultcuda._catalog import describe
from faultcuda._faults import ONWARD, Fault, default_times
from faultcuda._judging import Judge
from faultcuda._records import Attempt, Call, Reached, Result, Verdict, site_key

from .errors import errors_for
from .scope import Scope

_ALLOCATIONS = ("malloc", "host_malloc")


class Planned(NamedTuple):
    round: int
    """Every stack gets its first trial before any gets its second, so that `max-trials` cuts the least useful."""
    call: Call
    fault: Fault


def plan(reached: Iterable[Reached], judge: Judge, depth: str, scope: Scope) -> tuple[list[Planned], list[Call]]:
    """Return the trials, and the calls that lie outside the scope."""
    calls: dict[tuple[str, str | None], Call] = {}
    counts: dict[tuple[str, str | None], int] = {}
    for each in reached:
        key = each.call.stack_id, each.call.family
        calls.setdefault(key, each.call)
        counts[key] = counts.get(key, 0) + each.count
    trials: list[Planned] = []
    left_out = []
    sampled: set[object] = set()
    for key, call in calls.items():
        frees_null_and_more = call.family is None and (call.stack_id, "destroy") in calls
        if frees_null_and_more or not (describe(call.function).can_fail if depth == "full" else _counts(call, judge)):
            continue
        if not scope.holds(call):
            left_out.append(call)
        elif call.family or depth == "full" or not judge.is_made_by_a_dependency(call):
            trials += _trials(call, counts[key], depth)
        # A framework makes the same minor call from dozens of stacks, and to the project they all fail alike.
        elif (use := (call.function, *(frame for frame in call.stack if not frame.vendor))) not in sampled:
            sampled.add(use)
            trials += _trials(call, 1, depth)
    return trials, left_out


def count_untried(result: Result, calls: Iterable[Call], judge: Judge, scope: Scope) -> None:
    """Make the project's calls count for coverage, though no trial of this test can fail them."""
    for call in calls:
        site = call.site
        is_the_projects = site is not None and not site.vendor and not judge.subject.is_test_file(site.path)
        if is_the_projects and _counts(call, judge) and scope.holds(call):
            result.attempts.append(Attempt(call, "", Verdict.UNTRIED, count=0))


def sites_of(calls: Iterable[Call], judge: Judge, scope: Scope) -> dict[str, Call]:
    """Return, by its name, a call of each site that a sweep of these calls would fail."""
    return {site_name(call, judge): call for call in calls if _counts(call, judge) and scope.holds(call)}


def site_name(call: Call, judge: Judge) -> str:
    """Return its `site_key` as text, which is the same in every checkout."""
    site, function = site_key(call)
    return f"{function} at {site.location(judge.subject.root)}"


def _counts(call: Call, judge: Judge) -> bool:
    """What a dependency asks about the device or the context cannot fail in a running program."""
    if call.is_inside_library:
        return False  # The library's public call stands for it.
    function = describe(call.function)
    is_question = call.family is None and function.is_question
    return function.can_fail and not (is_question and judge.is_made_by_a_dependency(call))


def occurrences(call: Call, count: int, depth: str) -> Sequence[int]:
    """Return which of a stack's calls to fail, counted from 1."""
    if describe(call.function).is_poll:
        count = 1
    return range(1, count + 1) if depth == "full" else sorted({1, min(2, count), count})


def _trials(call: Call, count: int, depth: str) -> Iterator[Planned]:
    calls = call.family or call.function
    errors = errors_for(call.function, every_documented=depth == "full")
    variants = [(error, default_times(calls, error, None)) for error in errors]
    if call.family in _ALLOCATIONS:
        variants.append((errors[0], ONWARD))
    faults = (
        Fault(calls, error, stack=call.stack_id, nth=nth, times=times)
        for nth in occurrences(call, count, depth)
        for error, times in variants
    )
    return (Planned(index, call, fault) for index, fault in enumerate(faults))
