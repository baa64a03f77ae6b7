"""Sweeping one test or command."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import pluggy

from .._judge import identity, judge, merge
from .._options import Options
from .._records import Attempt, Call, Finding, Result, Run
from .._rules import parse_spec
from .._trial import Subject, Trial
from .controls import Control, fresh_control, why_not_sweepable, worker_controls
from .plan import Planned, plan, resolve_only
from .runner import Request, Runner

DEFAULT_TIMEOUT = 10
_SLACK = 3
"""A trial may always take this many times as long as its control, whatever the timeout."""
_KNOWN_HANG_TIMEOUT = 1
"""Once a test has hung, a trial that is stuck in the same place is given up this soon."""

Verdict = tuple[str, list[Finding]]


def _patience(control: Run) -> float:
    return _SLACK * (control.seconds + (control.rerun.seconds if control.rerun else 0))


def _hung(run: Run) -> bool:
    return "hung" in (run.outcome, run.rerun and run.rerun.outcome)


def _likenesses(finding: Finding) -> list[tuple[object, ...]]:
    """One that blames no line is given that of the failed call, and is then known only by its message."""
    return [identity(finding), identity(replace(finding, cause=()))]


@dataclass
class Sweeper:
    subject: Subject
    runner: Runner
    options: Options
    hooks: pluggy.PluginManager
    replay: Callable[[tuple[str, ...], bool], str]
    """Makes the command that repeats the trial of these specs, strict or not."""
    progress: Callable[[int, int], None]
    result: Result
    """Filled as the sweep goes, so that an interrupted one keeps its findings."""
    swept_first_uses: set[object] = field(default_factory=set)
    passes_only_once: bool = False
    """Whether it passed without faults, and failed when that run was repeated."""
    _faultless: set[tuple[object, ...]] = field(default_factory=set)

    def sweep(self) -> None:
        result, given = self.result, self.options.inject
        is_warm = self.runner.keeps_state and not given
        controls = worker_controls(self.runner, self.swept_first_uses) if is_warm else fresh_control(self.runner)
        usual = controls[0].run
        result.outcome = usual.outcome if usual.outcome == "passed" else "failed"
        result.calls = max(sum(each.count for each in control.run.reached) for control in controls)
        if reason := why_not_sweepable(usual):
            result.notes.append(f"not swept: {reason}")
            return
        self.passes_only_once = usual.rerun is not None and usual.rerun.outcome == "failed"
        # A test may do such things on purpose, and a sweep is about faults.
        for finding in judge(self.hooks, Trial(self.subject, usual, usual), lambda _: self.replay((), True)):
            self._faultless.add(identity(finding))
            result.findings.append(
                replace(finding, severity="warning", message=f"{finding.message}, without any fault")
            )
        for control in controls[1:]:
            usual.survivors = [*usual.survivors, *control.run.survivors]
        if given:
            faults = tuple(str(fault) for spec in given for fault in parse_spec(spec).faults)
            list(self._try([(self._request(faults, " ".join(faults), controls[0]), usual)]))
        else:
            self._try_all(controls)

    def _try_all(self, controls: list[Control]) -> None:
        trials: list[tuple[Planned, Control]] = []
        for control in controls:
            planned, unswept = plan(control.reached, self.options.depth, resolve_only(self.options))
            trials += [(each, control) for each in planned]
            self.result.unswept += unswept
        trials.sort(key=lambda trial: trial[0].round)
        kept = sorted(trials[: self.options.max_trials], key=lambda trial: trial[1].start == "fresh")
        attempts: Counter[tuple[Call, str, str, tuple[str, ...]]] = Counter()
        done = 0
        try:
            while batch := kept[done : done + self.runner.width]:
                self.progress(done, len(kept))
                requests = [
                    (self._request((str(each.fault),), self._label(each), control), control.run)
                    for each, control in batch
                ]
                for (each, _), (verdict, findings) in zip(batch, self._try(requests), strict=True):
                    attempts[each.call, each.fault.error.name, verdict, tuple(sorted({f.kind for f in findings}))] += 1
                    done += 1
        finally:
            attempts.update(
                (each.call, each.fault.error.name, "cut", ()) for each, _ in (*kept[done:], *trials[len(kept) :])
            )
            self.result.attempts = [Attempt(*key, count) for key, count in attempts.items()]

    def _label(self, planned: Planned) -> str:
        return f"{planned.call.function}={planned.fault.error.name} at {self.subject.where(planned.call)}"

    def _request(self, faults: tuple[str, ...], label: str, control: Control) -> Request:
        limit = max(self.options.timeout or DEFAULT_TIMEOUT, _patience(control.run))
        caches = tuple({call.stack_id for call in control.run.survivors})
        return Request(faults, limit, caches, control.start, f"faultcuda: {label}")

    def _try(self, batch: list[tuple[Request, Run]]) -> Iterator[Verdict]:
        result = self.result
        asked = [self._hurried(request, control) for request, control in batch]
        for (request, control), first, run in zip(batch, asked, self.runner.run_together(asked), strict=True):
            findings = self._judge(request, run, control)
            # Runs that go at once can get in each other's way, so a new error has to happen alone too.
            if self._is_news(run, findings) and (len(batch) > 1 or (_hung(run) and first != request)):
                run = self.runner.run(request)
                findings = self._judge(request, run, control)
            if _hung(run) and self._is_news(run, findings) and (longer := self._for_a_busy_machine(request)):
                run = self.runner.run(longer)
                findings = self._judge(request, run, control)
            result.trials += 1
            result.fired += len(run.fired)
            result.findings = merge([*result.findings, *findings])
            result.notes += [note for note in dict.fromkeys([*run.unmodelled, *run.notes]) if note not in result.notes]
            if run.unmodelled or not run.fired:
                yield "unmodelled" if run.unmodelled else "not-fired", findings
            else:
                yield "failed" if any(each.severity == "error" for each in findings) else "survived", findings

    def _hurried(self, request: Request, control: Run) -> Request:
        if all(finding.kind != "hang" for finding in self.result.findings):
            return request
        return replace(request, limit=min(request.limit, max(_KNOWN_HANG_TIMEOUT, _SLACK * _patience(control))))

    def _is_news(self, run: Run, findings: list[Finding]) -> bool:
        """Whether it gave an error that no earlier trial did, or hung before its fault."""
        errors = {identity(finding) for finding in findings if finding.severity == "error"}
        return bool(errors - set(map(identity, self.result.findings))) or (_hung(run) and not errors)

    def _for_a_busy_machine(self, request: Request) -> Request | None:
        """A longer limit, if a run without faults has now become too slow for this one."""
        limit = _patience(self.runner.run(Request(start=request.start)))
        return replace(request, limit=limit) if limit > request.limit else None

    def _judge(self, request: Request, run: Run, control: Run) -> list[Finding]:
        run.faults = list(request.faults)
        found = judge(self.hooks, Trial(self.subject, run, control), partial(self.replay, request.faults))
        new = (
            each
            for each in found
            if self._faultless.isdisjoint(_likenesses(each)) and (run.fired or each.kind == "not-fired")
        )
        return [replace(finding, count=1) for finding in new]
