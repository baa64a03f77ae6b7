"""The runs without faults, which plan a sweep and which its trials are compared with."""

from dataclasses import replace
from typing import NamedTuple

from faultcuda._catalog.libraries.nvrtc import LIBRARY as NVRTC
from faultcuda._records import Call, Outcome, Reached, Run

from .runner import Request, Start
from .runs import Runs


class Control(NamedTuple):
    run: Run
    start: Start
    reached: list[Reached]
    """The calls whose trials start as this run did."""
    cached: tuple[Call, ...] = ()
    """What an earlier run in the same process left, so that this one did not have to acquire it."""
    missed: tuple[Call, ...] = ()
    """The calls that it was to plan, if it did not pass."""

    @property
    def with_caches(self) -> Run:
        return replace(self.run, survivors=[*self.run.survivors, *self.cached]) if self.cached else self.run


def fresh_control(runs: Runs) -> list[Control]:
    """What a framework has just compiled is now in its cache on disk, where each trial will find it."""
    run = runs.control(Request(start=Start.FRESH))
    if run.outcome == Outcome.PASSED and any(_compiles_for_a_framework(each.call) for each in run.reached):
        second = runs.control(Request(start=Start.FRESH))
        run = second if second.outcome == Outcome.PASSED else run  # Only the first can show that it passes once.
    return [Control(run, Start.FRESH, run.reached)]


def control_under(runs: Runs, conditions: tuple[str, ...], usual: Run) -> list[Control]:
    """Return the control for trials under conditions, if it passes. Its calls are those that they add to."""
    run = runs.control(Request(conditions, start=Start.FRESH))
    added = run.calls_by_stack() - usual.calls_by_stack()
    reached = [each for each in run.reached if each.call.stack_id in added]
    return [Control(run, Start.FRESH, reached)] if run.outcome == Outcome.PASSED and not run.unmodelled else []


def warm_and_fresh_controls(runs: Runs, swept_first_uses: set[object]) -> list[Control]:
    """A worker's caches stay warm, so its second run is the plan, and what only the first did needs a fresh one.

    That costs a process a trial, so a session sweeps each first use for one test only.
    """
    was_fresh = runs.runner.is_fresh
    first = runs.one(Request())
    warm = runs.one(Request(start=Start.WARM)) if _passes_twice(first) and first.reached else first
    if not _passes_twice(warm):
        [fresh] = [Control(first, Start.FRESH, first.reached)] if was_fresh else fresh_control(runs)
        # If a new process ends as the second run did, the first changed something outside, and only it shows that.
        is_unique = first.rerun is not None and first.outcome != first.rerun.outcome == fresh.run.outcome
        return [Control(first, Start.FRESH, first.reached) if is_unique else fresh]
    again = {each.call.stack_id for each in warm.reached}

    def made_once(run: Run) -> list[Reached]:
        return [each for each in run.reached if each.call.stack_id not in again and _is_worth_a_process(each.call)]

    new_uses = {_first_use(each.call) for each in made_once(first)} - swept_first_uses
    swept_first_uses |= new_uses
    # The very first run will not do, since it also fills caches on disk.
    cold = _cold_run(runs, first, runs.runner.most_at_once if was_fresh else 1) if new_uses else first
    first_uses = _one_for_each_vendor([each for each in made_once(cold) if _first_use(each.call) in new_uses])
    usual = Control(warm, Start.WARM, warm.reached, tuple(cold.survivors))
    if cold.outcome == Outcome.PASSED:
        return [usual, Control(cold, Start.FRESH, first_uses)]
    return [usual, Control(cold, Start.FRESH, [], missed=tuple(each.call for each in made_once(first)))]


def contradicting_run(runs: Runs, control: Run) -> Run | None:
    """Return a later run in a new process, if it passes where the control failed or fails where that passed.

    The control has then changed something that no trial is isolated from, such as a database.
    """
    if control.rerun is None or {control.outcome, control.rerun.outcome} != {Outcome.PASSED, Outcome.FAILED}:
        return None
    second = runs.one(Request(start=Start.FRESH)) if runs.runner.can_repeat else control.rerun
    return second if second.outcome == control.rerun.outcome else None


def width_for(runs: Runs, control: Run) -> int:
    """Return how many trials to run at once: all that the runner allows, if copies pass side by side."""
    most = runs.runner.most_at_once
    copies = runs.together([Request()] * most) if most > 1 else []
    if not copies or any(copy.outcome != Outcome.PASSED for copy in copies):
        return 1
    control.seconds = max(copy.seconds for copy in copies)
    return most


def why_not_sweepable(control: Run) -> str:
    if control.unmodelled:
        return "; ".join(control.unmodelled)
    if control.faults or control.fired:
        return "it injects faults of its own"
    if control.outcome == Outcome.PASSED:
        return ""
    cause = control.ending or control.raised or " ".join(control.notes)
    summary = f"without any fault, the isolated run {control.outcome}" + (f" ({cause})" if cause else "")
    return f"{summary}\n{control.ending_details}".strip()


def _cold_run(runs: Runs, first: Run, workers: int) -> Run:
    """Each new worker has to make one. Any of those will do, if all made the calls that the first made alone."""
    request, stacks = Request(start=Start.FRESH), first.calls_by_stack().keys()
    copies = runs.together([request] * workers)
    are_like_it = all(each.outcome == Outcome.PASSED and each.calls_by_stack().keys() == stacks for each in copies)
    return copies[0] if are_like_it or workers == 1 else runs.one(request)


def _compiles_for_a_framework(call: Call) -> bool:
    return call.library is NVRTC and bool(call.vendor_library)


def _is_worth_a_process(call: Call) -> bool:
    """A vendor's library asks hundreds of questions as it starts."""
    return bool(call.family or not call.vendor_library)


def _first_use(call: Call) -> object:
    """What a line of the project asks of a framework is that line's. The rest is the framework's start."""
    callers = [frame for frame in call.stack if not (frame.vendor and frame.is_in_library)]
    if not call.vendor_library:
        return call.function, *callers[:2]
    is_for_the_line = call.family not in (None, "init") and not (call.is_lasting or call.is_inside_library)
    return (call.function, call.site) if is_for_the_line and call.site and not call.site.vendor else call.vendor_library


def _one_for_each_vendor(first_uses: list[Reached]) -> list[Reached]:
    """cuBLAS alone makes dozens of calls as it starts, and to its user each that fails is a failure to start."""
    kept: dict[object, Reached] = {}
    for each in first_uses:
        if each.call.vendor_library:
            kept.setdefault(_first_use(each.call), replace(each, count=1))
        else:
            kept.setdefault(each.call.stack_id, each)
    return list(kept.values())


def _passes_twice(run: Run) -> bool:
    """A test may fork before it starts CUDA. In a process that is used again, its child would be refused."""
    if run.rerun is None or any(each.has_inherited_cuda for each in (*run.children, *run.rerun.children)):
        return False
    return run.outcome == run.rerun.outcome == Outcome.PASSED
