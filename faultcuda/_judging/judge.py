"""Showing a run to the checks, and completing what they find."""

from collections.abc import Callable, Iterable

import pluggy

from faultcuda._errors import InternalError, describe_failure
from faultcuda._records import PROJECT, Call, Finding, Outcome, Result, Run, Severity, identity, user_frames

from .attribution import Attribution
from .causes import cause_in_dependency, cause_in_project, inexact_cause
from .owners import Route, dependency_frames
from .project import Project
from .trial import Subject, Trial

_REPORTED_OUTCOMES = (Outcome.PASSED, Outcome.SKIPPED, Outcome.XFAILED, Outcome.XPASSED)


class Judge:
    """Judges the runs of one test or command. Each must have been through `mark` first."""

    def __init__(self, hooks: pluggy.PluginManager, project: Project, subject: Subject) -> None:
        self.subject = subject
        self._hooks, self._project = hooks, project
        self._attribution = Attribution(project, subject)
        self.mark = self._attribution.mark

    def findings(self, run: Run, control: Run | None, replay: Callable[[bool], str]) -> list[Finding]:
        """`replay` makes the command that repeats the run, given whether it must fail on a warning."""
        if run.unmodelled or run.internal_errors or (run.outcome == Outcome.SKIPPED and not run.fired):
            return []
        trial = Trial(self.subject, run, control)
        try:
            findings = [each for found in reversed(self._hooks.hook.faultcuda_check(trial=trial)) for each in found]
        except Exception as error:
            raise InternalError(describe_failure(error, "a check")) from None
        for finding in findings:
            if run.fired and not finding.fault:
                firing = trial.firing_near(finding.cause or user_frames(finding.stack))
                finding.fault, finding.call, finding.timeline = firing.fault, firing.call, run.timeline
            self._blame(trial, finding)
            finding.test, finding.replay = self.subject.id, replay(not finding.is_error)
        return merge(findings)

    def is_made_by_a_dependency(self, call: Call) -> bool:
        return bool(Route.of(call.stack, self._project).inside)

    def is_the_projects(self, call: Call) -> bool:
        """Return whether failing the call tries the project, and not only a package that its test calls."""
        route = Route.of(call.stack, self._project)
        if any(not self.subject.is_test_file(frame.path) for frame in route.callers):
            return True
        # Code that stands directly on CUDA or on a framework may well be written in its tests.
        return bool(route.callers) and all(frame.vendor for frame in self._attribution.as_recorded(route.inside))

    def _blame(self, trial: Trial, finding: Finding) -> None:
        as_recorded, failed = self._attribution.as_recorded, finding.call.stack if finding.call else ()
        stack = () if trial.is_in_a_pool(finding.stack) else finding.stack  # 0.1 did not know a tensor's line.
        first = as_recorded(trial.failed_call.stack if trial.failed_call and stack else failed)
        inexact = finding.cause or inexact_cause(self.subject, finding.kind, as_recorded(stack), first)
        finding.inexact_causes = [inexact]
        if frames := dependency_frames(trial, finding, self._project):
            finding.owner, finding.severity = self._project.owner_of(frames[0]), Severity.WARNING
            finding.cause = finding.cause or cause_in_dependency(finding, frames)
        else:
            finding.owner = PROJECT
            finding.cause = finding.cause or cause_in_project(self.subject, finding, failed)
        # C++ has no traceback to show whether a test checked its own call before it went on.
        if self.subject.native and trial.control and finding.call and self.subject.owns(finding.call.site):
            finding.severity = Severity.WARNING


def summarize(name: str, run: Run, findings: list[Finding]) -> Result:
    """Return the result of a single run with explicit faults."""
    outcome = run.outcome if run.outcome in _REPORTED_OUTCOMES else Outcome.FAILED
    result = Result(name, outcome, calls=sum(each.count for each in run.reached), fired=len(run.fired))
    result.findings, result.internal_errors = findings, run.internal_errors
    result.add_notes([*run.unmodelled, *run.notes])
    return result


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for each cause, an error rather than a warning, and count the others into it."""
    merged: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.is_error):
        kept = merged.setdefault(identity(finding), finding)
        if kept is not finding:
            kept.count += finding.count
            kept.inexact_causes = list(dict.fromkeys([*kept.inexact_causes, *finding.inexact_causes]))
    return list(merged.values())
