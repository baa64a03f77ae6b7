"""The runs without faults, which plan a sweep and which its trials are compared with."""

from dataclasses import replace
from typing import NamedTuple

from .._records import Call, Reached, Run
from .runner import Request, Runner


class Control(NamedTuple):
    run: Run
    start: str
    reached: list[Reached]
    """The calls whose trials start as this run did."""


def fresh_control(runner: Runner) -> list[Control]:
    run = runner.run(Request(start="fresh"))
    return [Control(run, "fresh", run.reached)]


def worker_controls(runner: Runner, swept_first_uses: set[object]) -> list[Control]:
    """A worker's caches stay warm, so its second run is the plan, and what only the first did needs a fresh one.

    That costs a process a trial, so a session sweeps each first use for one test only.
    """
    was_fresh = runner.is_fresh
    first = runner.run(Request())
    warm = runner.run(Request(start="warm")) if _repeats(first) and first.reached else first
    if not _repeats(warm):
        return [Control(first, "fresh", first.reached)] if was_fresh else fresh_control(runner)
    again = {each.call.stack_id for each in warm.reached}
    once = {_first_use(each.call) for each in first.reached if each.call.stack_id not in again and each.call.family}
    once -= swept_first_uses
    swept_first_uses |= once
    # The very first run will not do, since it also fills caches on disk.
    cold = runner.run(Request(start="fresh")) if once else first
    cold_calls = (each for each in cold.reached if each.call.family and each.call.stack_id not in again)
    first_uses = _one_for_each_vendor([each for each in cold_calls if _first_use(each.call) in once])
    return [Control(warm, "warm", warm.reached), Control(cold, "fresh", first_uses if cold.outcome == "passed" else [])]


def why_not_sweepable(control: Run) -> str:
    if control.unmodelled:
        return "; ".join(control.unmodelled)
    if control.faults or control.fired:
        return "it injects faults of its own"
    if control.outcome == "passed":
        return ""
    cause = control.ending or control.raised or " ".join(control.notes)
    summary = f"without any fault, the isolated run {control.outcome}" + (f" ({cause})" if cause else "")
    return f"{summary}\n{control.ending_details}".strip()


def _first_use(call: Call) -> object:
    callers = [frame for frame in call.stack if not (frame.vendor and frame.is_in_library)]
    return call.vendor_library or (call.function, *callers[:2])


def _one_for_each_vendor(first_uses: list[Reached]) -> list[Reached]:
    """cuBLAS alone makes dozens of calls as it starts, and to its user each that fails is a failure to start."""
    kept: dict[str, Reached] = {}
    for each in first_uses:
        library = each.call.vendor_library
        kept.setdefault(library or each.call.stack_id, replace(each, count=1) if library else each)
    return list(kept.values())


def _repeats(run: Run) -> bool:
    return run.outcome == "passed" and run.rerun is not None and run.rerun.outcome == "passed"
