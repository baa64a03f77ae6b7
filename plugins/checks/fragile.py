"""`fragile`: nothing was failed, and the test still went wrong under a condition."""

from collections.abc import Callable, Iterator

from faultcuda.plugin import Finding, Outcome, Run, Severity, Trial, hookimpl

_MOST_OTHER_HAZARDS = 4


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run = trial.run
    if not trial.conditions or run.fired or not (how := _how_it_went_wrong(trial)):
        return
    names = (each.partition(",")[0] for each in trial.conditions)
    severities = {_SEVERITY[name](trial) for name in names if name in _SEVERITY}
    if None in severities:
        return
    spec = ",".join(trial.conditions)
    finding = Finding("fragile", f"it {how}", fault=spec, details=run.ending_details)
    _name_the_cause(trial, finding, how)
    finding.message = f"under {spec}, {finding.message}"
    finding.evidence = f"no call was made to fail, yet it {_ending(run)} under {spec}"
    finding.evidence += "; without the condition it does not" if trial.control else ""
    if Severity.WARNING in severities:
        finding.severity = Severity.WARNING
    yield finding


def _under_late_streams(trial: Trial) -> Severity | None:
    """A correct program may print how often it polled, and a kernel's output may come earlier or later."""
    run, usual = trial.run, trial.control or Run()
    if run.outcome != Outcome.PASSED:
        return Severity.ERROR
    if run.stdout and sorted(run.stdout.splitlines()) == sorted(usual.stdout.splitlines()):
        return None
    return Severity.ERROR if any(each.is_certain for each in run.hazards) else Severity.WARNING


def _under_the_collector(trial: Trial) -> Severity | None:
    """A correct finalizer may print earlier, and a test may count on garbage that has nothing to do with CUDA."""
    run = trial.run
    if any(each.is_certain for each in run.hazards):
        return Severity.ERROR
    if run.outcome == Outcome.PASSED:
        return None
    # The collector is postponed outside of captures, so garbage holds its memory for longer.
    is_out_of_memory = any(call.error == "oom" for call in trial.new_errors)
    return Severity.ERROR if run.hazards and not is_out_of_memory else Severity.WARNING


def _with_two_devices(trial: Trial) -> Severity | None:
    """A correct test may print the count, or assert that it is 1. In C++ a failed assertion aborts."""
    run = trial.run
    if run.outcome == Outcome.PASSED:
        return Severity.WARNING if trial.new_errors else None
    has_crashed = run.outcome == Outcome.CRASHED and "SIG" in run.ending and "SIGABRT" not in run.ending
    return Severity.ERROR if trial.new_errors or has_crashed else Severity.WARNING


_SEVERITY: dict[str, Callable[[Trial], Severity | None]] = {
    "streams=late": _under_late_streams,
    "gc=run": _under_the_collector,
    "devices=2": _with_two_devices,
}
"""For the conditions under which a correct test may go otherwise too. None means that there is no finding."""


def _name_the_cause(trial: Trial, finding: Finding, how: str) -> None:
    run, subject = trial.run, trial.subject
    failed_at = run.raised.stack if run.raised else run.ending_stack
    # The first that is certain may have led to the rest. Of guesses, the last is nearest to the failure.
    guesses = sorted(
        (each for each in reversed(run.hazards) if not each.is_certain), key=lambda each: -len(each.stacks)
    )
    hazards = [*(each for each in run.hazards if each.is_certain), *guesses]
    if hazards and (hazards[0].is_certain or len(hazards[0].stacks) > 1 or not trial.new_errors):
        stacks = hazards[0].stacks if len(hazards[0].stacks) > 1 else (*hazards[0].stacks, failed_at)
        finding.cause = tuple(dict.fromkeys(frame for stack in stacks for frame in subject.blame(stack, 1)))
        alike = (each for each in hazards if each.is_certain == hazards[0].is_certain)
        finding.message, *others = dict.fromkeys(
            each.description.format(*map(subject.where, each.stacks)) for each in alike
        )
        lines = [f"It then {how}.", *(f"Also, {each}." for each in others[:_MOST_OTHER_HAZARDS]), finding.details]
        finding.details = "\n".join(lines).strip()
    elif errors := trial.new_errors:
        finding.message = f"{errors[0].function} at {subject.where(errors[0])} gave {errors[0].error}"
        finding.stack = errors[0].stack
    else:
        finding.stack = failed_at


def _ending(run: Run) -> str:
    return "printed something else" if run.outcome == Outcome.PASSED else str(run.outcome)


def _how_it_went_wrong(trial: Trial) -> str:
    run = trial.run
    if run.has_died:
        return run.ending
    if run.outcome == Outcome.FAILED:
        return f"failed with {run.raised}".partition("\n")[0] if run.raised else f"exited with status {run.exit_code}"
    return "printed something else" if trial.has_other_output else ""
