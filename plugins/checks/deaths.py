"""`crash` and `hang`."""

from collections.abc import Iterator
from dataclasses import replace

from faultcuda.plugin import Finding, Outcome, Run, Severity, Trial, hookimpl

_KINDS = {
    Outcome.CRASHED: ("crash", "the process ended before the run did"),
    Outcome.HUNG: ("hang", "the time limit passed, not counting any wait for a core"),
}


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run = trial.run
    if run.has_died:
        yield replace(_death(run, "the process"), severity=Severity.WARNING if _is_the_tests(trial) else Severity.ERROR)
    elif run.raised and "builtins.SystemExit" in run.raised.types and not trial.subject.is_command:
        message = f"{run.raised} at {trial.subject.where(run.raised.stack)} would end the process"
        yield Finding("crash", message, stack=run.raised.stack, evidence="SystemExit reached the test")
    if (rerun := trial.next_run) and rerun.has_died:
        yield _death(rerun, "in the next run, without faults, the process")


def _is_the_tests(trial: Trial) -> bool:
    """Return whether the error had reached a C++ test, which then gave up or went on regardless."""
    run, subject = trial.run, trial.subject
    if not (subject.native and run.fired) or any("~" in frame.function for frame in run.ending_stack):
        return False
    is_deliberate = ("SIGABRT" in run.ending and not run.last_message) or "exited" in run.ending
    innermost = next((frame for frame in run.ending_stack if not frame.vendor), None)
    return run.raised is not None or (is_deliberate and subject.owns(innermost))


def _death(run: Run, who: str) -> Finding:
    message = f"{who} {run.ending}" + (f": {run.last_message}" if run.last_message else "")
    kind, evidence = _KINDS[run.outcome]
    return Finding(kind, message, details=run.ending_details, stack=run.ending_stack, evidence=evidence)
