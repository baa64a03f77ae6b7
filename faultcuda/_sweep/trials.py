"""Running trials and judging them. A doubtful one is followed by further runs that settle the doubt."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from faultcuda._faults import parse_spec
from faultcuda._judging import Judge, Trial, merge
from faultcuda._records import Finding, Outcome, Result, Run, Severity, Verdict, identity

from .controls import Control
from .growth import Growth
from .runner import Request
from .runs import Runs
from .time_limits import least_time_limit, time_limit_after_a_hang, time_limit_for
from .twins import add_twins, leaves_doubt

Replay = Callable[[tuple[str, ...], bool], str]
"""Makes the command that repeats the trial of these specs, strict or not."""


class Order(NamedTuple):
    """One trial to make."""

    faults: tuple[str, ...]
    label: str
    control: Control


class Trials:
    def __init__(self, runs: Runs, judge: Judge, replay: Replay, timeout: float | None, result: Result) -> None:
        self._runs, self._judge, self._replay, self._timeout, self._result = runs, judge, replay, timeout, result
        self._growth = Growth(runs)
        self._without_faults: set[tuple[object, ...]] = set()

    def judge_control(self, control: Run) -> None:
        """Most of its findings are warnings, since a test may do such things on purpose. No trial repeats them."""
        replay, known = partial(self._replay, tuple(control.faults)), set(self._without_faults)
        for finding in self._judge.findings(control, control, lambda _: replay(True)):
            if identity(finding) in known:
                continue
            self._without_faults.update(_known_as(finding))
            message = f"{finding.message}, without any fault"
            if finding.needs_no_fault and finding.is_error:
                self._result.findings.append(replace(finding, message=message, replay=replay(False)))
            else:
                self._result.findings.append(replace(finding, severity=Severity.WARNING, message=message))

    def make(self, orders: list[Order]) -> Iterator[tuple[Verdict, list[Finding]]]:
        """Run them at once, and add each to the result."""
        result = self._result
        has_hung = any(finding.kind == "hang" for finding in result.findings)
        requests = [self._request(order, time_limit_after_a_hang if has_hung else time_limit_for) for order in orders]
        for order, request, run in zip(orders, requests, self._runs.together(requests), strict=True):
            run, findings = self._confirm(order, request, run, had_company=len(orders) > 1)
            result.trials += 1
            result.fired += len(run.fired)
            result.findings = merge([*result.findings, *findings])
            result.add_notes([*run.unmodelled, *run.notes])
            yield _verdict(run, findings), findings

    def make_if_it_races(self, order: Order) -> None:
        """Add it to the result only if it shows a race for certain."""
        run = self._runs.one(self._request(order, time_limit_for))
        if any(hazard.is_certain for hazard in run.hazards):
            self._result.trials += 1
            self._result.findings += self._findings(order, run)

    def _request(self, order: Order, time_limit: Callable[[Run, float | None], float]) -> Request:
        control = order.control.with_caches
        caches = tuple({call.stack_id for call in control.survivors})
        faults = [fault for spec in order.faults for fault in parse_spec(spec).faults]
        can_recover = all(fault.error.recoverable for fault in faults)
        limit, label = time_limit(control, self._timeout), f"faultcuda: {order.label}"
        return Request(order.faults, limit, caches, order.control.start, label, rerun=bool(faults) and can_recover)

    def _confirm(self, order: Order, first: Request, run: Run, *, had_company: bool) -> tuple[Run, list[Finding]]:
        """Return the run that counts, with its findings."""
        request, control = self._request(order, time_limit_for), order.control.run
        findings = self._findings(order, run)
        # Runs that go at once can get in each other's way, so a new error has to happen alone too.
        if self._is_new_error(run, findings) and (had_company or (_has_hung(run) and first != request)):
            run = self._runs.one(request)
            findings = self._findings(order, run)
        if _has_hung(run) and self._is_new_error(run, findings):
            # The machine may have become too slow for the limit, which a run without faults would show.
            limit = least_time_limit(self._runs.control(Request(start=request.start)))
            if limit > request.limit:
                run = self._runs.one(replace(request, limit=limit))
                findings = self._findings(order, run)
        if any(finding.kind == "fragile" for finding in findings):
            # A test that fails now and then by itself is not the condition's doing.
            run = self._runs.one(request)
            findings = self._findings(order, run)
        if leaves_doubt(trial := Trial(self._judge.subject, run, control)):
            add_twins(self._runs, request, trial)
            findings = self._findings(order, run)
        if request.rerun and self._growth.is_in_doubt(run, control, findings):
            self._growth.settle(request, run, control)
            findings = self._findings(order, run)
        return run, findings

    def _is_new_error(self, run: Run, findings: list[Finding]) -> bool:
        """Return whether it gave an error that no earlier trial did, or hung before its fault."""
        errors = {identity(finding) for finding in findings if finding.is_error}
        return bool(errors - set(map(identity, self._result.findings))) or (_has_hung(run) and not run.fired)

    def _findings(self, order: Order, run: Run) -> list[Finding]:
        found = self._judge.findings(run, order.control.with_caches, partial(self._replay, order.faults))
        return [
            replace(finding, count=1)
            for finding in found
            if (run.fired or finding.kind in ("not-fired", "fragile"))
            and (self._without_faults.isdisjoint(_known_as(finding)) or _grows_faster(run, finding))
        ]


def _known_as(finding: Finding) -> list[tuple[object, ...]]:
    """Return the keys under which a finding counts as already seen. Its cause alone depends on the failed call."""
    return [identity(finding), (finding.kind, finding.stack or finding.message)]


def _grows_faster(run: Run, finding: Finding) -> bool:
    return any(call.stack == finding.stack and call.stack_id in run.growing for call in run.survivors)


def _has_hung(run: Run) -> bool:
    return Outcome.HUNG in (run.outcome, run.rerun and run.rerun.outcome)


def _verdict(run: Run, findings: list[Finding]) -> Verdict:
    if run.unmodelled:
        return Verdict.UNMODELLED
    if not run.fired:
        return Verdict.NOT_FIRED
    return Verdict.FAILED if any(finding.is_error for finding in findings) else Verdict.SURVIVED
