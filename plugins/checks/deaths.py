"""`crash` and `hang`."""

from collections.abc import Iterator

from faultcuda.plugin import Finding, Outcome, Run, Severity, Trial, hookimpl

_KINDS = {
    Outcome.CRASHED: ("crash", "the process ended before the run did"),
    Outcome.HUNG: ("hang", "the time limit passed, not counting any wait for a core"),
}


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run = trial.run
    if run.has_died:
        yield _death(trial, run, "the process")
    elif run.raised and "builtins.SystemExit" in run.raised.types and not trial.subject.is_command:
        message = f"{run.raised} at {trial.subject.where(run.raised.stack)} would end the process"
        yield Finding("crash", message, stack=run.raised.stack, evidence="SystemExit reached the test")
    if (rerun := trial.next_run) and rerun.has_died:
        yield _death(trial, rerun, "in the next run, without faults, the process")


def _is_the_tests(trial: Trial, run: Run) -> bool:
    """Return whether the error had reached a C++ test, which then gave up or went on regardless."""
    subject, failed = trial.subject, trial.failed_call
    if not (subject.native and failed) or any(frame.is_destructor for frame in run.ending_stack):
        return False
    if subject.owns(next((frame for frame in run.ending_stack if not frame.vendor), None)):
        is_deliberate = ("SIGABRT" in run.ending and not run.last_message) or "exited" in run.ending
        return run.raised is not None or is_deliberate
    if run.last_message and any("operator()" in each.function and subject.owns(each) for each in run.ending_stack[-1:]):
        return True  # The exception has left a thread that the test started.
    # A tear-down runs whatever happens. It may meet an object that its set-up never made.
    is_in_tear_down, was_in_set_up = (
        any(name in frame.function for frame in filter(subject.owns, stack))
        for name, stack in (("TearDown", run.ending_stack), ("SetUp", failed.stack))
    )
    return run.raised is not None and run.outcome == Outcome.CRASHED and (was_in_set_up or not is_in_tear_down)


def _awaits_its_own_thread(trial: Trial, run: Run) -> bool:
    """Return whether a Python test waits for a thread whose own code, inside the test, met the error."""
    waiting, failed = next((frame for frame in run.ending_stack if not frame.vendor), None), trial.failed_call
    if not (run.outcome == Outcome.HUNG and waiting and failed and trial.subject.owns(waiting)):
        return False
    callers = [frame for frame in failed.stack if not frame.vendor]
    inside = f"{waiting.function}.<locals>."
    return bool(callers) and all(frame.path == waiting.path and inside in frame.function for frame in callers)


def _death(trial: Trial, run: Run, who: str) -> Finding:
    message = f"{who} {run.ending}" + (f": {run.last_message}" if run.last_message else "")
    kind, evidence = _KINDS[run.outcome]
    severity = Severity.WARNING if _is_the_tests(trial, run) or _awaits_its_own_thread(trial, run) else Severity.ERROR
    return Finding(
        kind, message, severity=severity, details=run.ending_details, stack=run.ending_stack, evidence=evidence
    )
