"""Showing a run to the checks, and completing what they find."""

from collections.abc import Callable, Iterable

import pluggy

from ._records import Finding, Result, Run
from ._trial import Trial


def judge(hooks: pluggy.PluginManager, trial: Trial, replay: Callable[[bool], str]) -> list[Finding]:
    """`replay` makes the command that repeats the run, given whether it must fail on a warning."""
    run = trial.run
    if run.unmodelled or run.outcome == "skipped":
        return []
    findings = [finding for found in reversed(hooks.hook.faultcuda_check(trial=trial)) for finding in found]
    for finding in findings:
        finding.test, finding.replay = trial.subject.id, replay(finding.severity != "error")
        if run.fired and not finding.fault:
            firing = trial.firing_near(finding.cause)
            finding.fault, finding.call, finding.timeline = firing.fault, firing.call, run.timeline
        finding.cause = finding.cause or (trial.subject.blame(finding.call.stack) if finding.call else ())
    return merge(findings)


def summarize(name: str, run: Run, findings: list[Finding]) -> Result:
    """The result of a single run with explicit faults."""
    outcome = run.outcome if run.outcome in ("passed", "skipped", "xfailed", "xpassed") else "failed"
    calls, notes = sum(each.count for each in run.reached), list(dict.fromkeys([*run.unmodelled, *run.notes]))
    return Result(name, outcome, calls=calls, fired=len(run.fired), findings=findings, notes=notes)


def identity(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.cause or finding.message


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for each cause, an error rather than a warning, and count the others into it."""
    merged: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity != "error"):
        kept = merged.setdefault(identity(finding), finding)
        if kept is not finding:
            kept.count += finding.count
    return list(merged.values())
