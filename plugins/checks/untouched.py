"""A fault that changed nothing: `not-fired` and `unnoticed`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from faultcuda.plugin import Call, Finding, Outcome, Run, Severity, Trial, hookimpl, plural

_NEAREST = 5


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run = trial.run
    if not run.has_died:
        yield from (replace(each, evidence="the fault was armed, and failed no call") for each in _not_fired(trial))
    failed, control = trial.failed_call, trial.control
    if not control or not failed or any(each.call.stack_id == failed.stack_id for each in control.real_errors):
        return  # A call that fails without faults too changes nothing by failing.
    if not failed.is_release and _looks_the_same(run, control) and not trial.said:
        what = {"info": "info", "async_error": "asynchronous error"}.get(failed.error, "status")
        message = f"nothing changed at all, so its {what} is probably not checked"
        evidence = "it made the same calls, said the same and ended as it does without faults"
        yield Finding("unnoticed", message, severity=Severity.WARNING, evidence=evidence)


def _not_fired(trial: Trial) -> Iterator[Finding]:
    fired = {firing.fault for firing in trial.run.fired}
    for fault in trial.faults:
        if str(fault) in fired:
            continue
        named = [each for each in trial.run.reached if fault.names(each.call)]
        if trial.control:
            usual = (each.call for each in trial.control.reached if each.call.stack_id == fault.stack)
            call = next((_describe(trial, each) for each in usual), "a call of the run without faults")
            is_planned = fault.stack is not None
            message = (
                f"{call} was not made again: the test is not repeatable" if is_planned else f"{fault} matched no call"
            )
            yield Finding("not-fired", message, severity=Severity.WARNING, fault=str(fault))
        elif fault.calls == "exit":
            # To release nothing at exit is one of the cures, so this is an error only if CUDA was never used.
            severity = Severity.WARNING if trial.run.reached else Severity.ERROR
            message = "no CUDA call was made while the process exited"
            yield Finding("not-fired", message, severity=severity, fault=str(fault))
        elif fault.memory_limit is None or not named:
            seen = (
                f"It names {plural(sum(each.count for each in named), 'call')} that the run made"
                if named
                else "The run made"
            )
            counts = Counter[str]()
            for each in named or trial.run.reached:
                counts[_describe(trial, each.call)] += each.count
            nearest = [f"  {call}, {plural(count, 'time')}" for call, count in counts.items()][:_NEAREST]
            details = "\n".join([f"{seen}:", *nearest]) if nearest else "The run made no CUDA call that faultcuda saw."
            yield Finding("not-fired", f"{fault} matched no call", details=details, fault=str(fault))


def _describe(trial: Trial, call: Call) -> str:
    return f"{call.function}{f' of {call.short_kernel}' if call.kernel else ''} at {trial.subject.where(call)}"


def _looks_the_same(run: Run, control: Run) -> bool:
    """Return whether it had the same outcome and made the same calls."""
    if run.outcome != Outcome.PASSED or run.unraisable or run.stdout_digest != control.stdout_digest:
        return False
    return run.calls_by_stack() == control.calls_by_stack()
