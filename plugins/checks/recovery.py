"""`unrecovered`: state that an error left broken, though CUDA still works."""

from collections.abc import Iterator
from itertools import chain, islice

from faultcuda.plugin import Finding, Frame, Outcome, Severity, Trial, hookimpl


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    if trial.run.fired and trial.recoverable and not trial.run.has_died:
        # The later signs usually follow from the earlier ones.
        yield from islice(chain.from_iterable(sign(trial) for sign in _SIGNS), 1)


def _open_captures(trial: Trial) -> Iterator[Finding]:
    subject = trial.subject
    usual = {call.stack_id for call in trial.control.open_captures} if trial.control else set()
    for call in trial.run.open_captures:
        if call.stack_id not in usual:
            message = f"the capture begun at {subject.where(call)} was left open"
            severity = Severity.WARNING if subject.owns(call.site) else Severity.ERROR
            evidence = "the stream was still capturing when the run ended"
            yield Finding("unrecovered", message, severity=severity, stack=call.stack, evidence=evidence)


def _changed_context(trial: Trial) -> Iterator[Finding]:
    run, control, subject = trial.run, trial.control, trial.subject
    switch, failed = run.context_switch, trial.failed_call
    if control is None or switch is None or run.context_after in (run.context_before, control.context_after):
        return
    is_first_use = not run.context_before and run.context_after == "device 0" and control.context_after
    could_not_switch_back = failed is not None and failed.switches_context
    if not (is_first_use or could_not_switch_back or subject.owns(switch.site)):
        message = (
            f"{switch.function} at {subject.where(switch)} was not undone: the thread is left on "
            f"{run.context_after or 'no context'}, and without faults on {control.context_after or 'no context'}"
        )
        evidence = "the current context was compared with that at the end of a run without faults"
        yield Finding("unrecovered", message, stack=switch.stack, evidence=evidence)


def _failed_rerun(trial: Trial) -> Iterator[Finding]:
    rerun, subject = trial.next_run, trial.subject
    if rerun is None or rerun.outcome != Outcome.FAILED or rerun.unmodelled:
        return
    stack = rerun.raised.stack if rerun.raised else ()
    how = (
        "failed" + (f" at {subject.where(stack)}" if stack else "") + (f" with {rerun.raised}" if rerun.raised else "")
    )
    is_in_the_test = subject.owns(_innermost_own(stack))
    skipped_cleaning_up = any(subject.owns(call.site) for call in trial.run.survivors)
    is_the_tests_doing = skipped_cleaning_up or (is_in_the_test and _cannot_set_up_again(trial, stack))
    severity = Severity.WARNING if is_the_tests_doing else Severity.ERROR
    message = f"the next run, without faults, {how}"
    evidence = "the test passes twice in one process without faults, and not after this one"
    yield Finding("unrecovered", message, severity=severity, stack=() if is_in_the_test else stack, evidence=evidence)


def _cannot_set_up_again(trial: Trial, stack: tuple[Frame, ...]) -> bool:
    """A framework raised into a function of the test's, and in the next run refuses an earlier line of it."""
    first = _innermost_own(trial.run.raised.stack) if trial.run.raised else None
    second = _innermost_own(stack)
    if not (first and second and stack[0].vendor):
        return False
    return (second.path, second.function) == (first.path, first.function) and second.line < first.line


def _innermost_own(stack: tuple[Frame, ...]) -> Frame | None:
    return next((frame for frame in stack if not frame.vendor), None)


def _later_error(trial: Trial) -> Iterator[Finding]:
    """The fault was handled, and what the run then failed of is an error that nobody injected."""
    run, failed = trial.run, trial.failed_call
    if failed is None or run.twin is None or run.outcome != Outcome.FAILED:
        return
    # An error that comes although the call was made can only follow from its status.
    despite_the_call = {each.call.stack_id for each in run.performed_twin.real_errors} if run.performed_twin else ()
    for call in trial.new_errors if failed.family != "init" else ():
        if trial.is_like_its_twin and call.stack_id not in despite_the_call:
            continue
        # A failed call spoils an open capture, and a release that fails while unwinding breaks nothing further.
        # Once one thread has called exit, the others find CUDA unloading.
        is_explained = "capture" in call.error.lower() or call.error == "unloading" or not call.can_do_work
        is_explained |= call.ends_group
        is_the_ending = call.site in run.raised.stack if run.raised else True
        if not is_explained and trial.shows(call) and (is_the_ending or not trial.shows(failed)):
            where = trial.subject.where(call)
            message = f"the error was handled, but {call.function} at {where} then failed with {call.error}"
            evidence = "nobody injected that error, and the program had read the status of the first"
            is_own = trial.subject.owns(call.site) and not trial.subject.is_command
            yield Finding(
                "unrecovered", message, severity=Severity.WARNING if is_own else Severity.ERROR, evidence=evidence
            )


def _never_gets_back(trial: Trial) -> Iterator[Finding]:
    """A loop of requests goes on, and each of them now stops short of the call that failed only once."""
    run, control, failed = trial.run, trial.control, trial.failed_call
    if control is None or failed is None or failed.is_release or run.outcome != Outcome.FAILED or run.fired[1:]:
        return
    if trial.subject.native and run.raised and trial.shows(failed):
        return  # The loop is the framework's, over the test's sections.
    if not any(frame.function == "main" or frame.path.endswith(".py") for frame in failed.stack):
        return  # On a native thread, what looks like a loop may be other threads, which an exit cut short.
    usual, calls = control.calls_by_stack(), run.calls_by_stack()
    later = [each for each in run.reached if each.after_fault and each.call.can_do_work]
    if usual[failed.stack_id] <= calls[failed.stack_id] or any(each.call.stack_id == failed.stack_id for each in later):
        return
    # A call that is new after the fault is a fallback, unless it only ends the request that failed.
    repeated = [each for each in later if each.count > each.after_fault and each.count == usual[each.call.stack_id]]
    is_falling_back = any(
        each.after_fault > 1 or each.call.stack_id not in usual for each in later if each not in repeated
    )
    if repeated and not is_falling_back:
        again = repeated[0].call
        message = f"its loop went on, but never got back to {failed.function}, which had failed only once"
        evidence = (
            f"{again.function} at {trial.subject.where(again)} was called as often as without faults, and "
            f"{failed.function} {calls[failed.stack_id]} of {usual[failed.stack_id]} times"
        )
        yield Finding("unrecovered", message, evidence=evidence)


_SIGNS = (_open_captures, _changed_context, _failed_rerun, _later_error, _never_gets_back)
