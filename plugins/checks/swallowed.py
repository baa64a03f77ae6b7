"""`swallowed`: the result is wrong, and nothing told of the error."""

import re
from collections.abc import Iterator
from dataclasses import replace

from faultcuda.plugin import Call, Finding, Outcome, Raised, Run, Severity, Trial, hookimpl

from .native_assertions import is_on_a_status, may_be_on_a_status
from .stale_errors import stale_read
from .wording import first_line
from .wrong_errors import is_own_assertion, wrong_error

_SAME_AS_TWIN = "with the status set to success, the program did exactly the same"
_DEAD_THREAD = "a thread died of an exception, and nothing passed that on"
# How pytest and unittest show a failed assertion on a None, a log record, a warning or an enum's member.
_SIGNAL = re.compile(r"\bNone(Type)?\b|LogRecord|caplog|WarningMessage|recwarn|capsys|capfd|<\w+\.[A-Z_]+: ")
_NONE_AS_AN_ARRAY = "array(None, dtype=object)"
_FLAG = re.compile(
    r"(assert )?((not )?(True|False)( (is|==) (not )?(true|false))?|not \d+|-1 [!=>]=? \d+|\d+ [!=]= 0)$", re.I
)
_LINES_OF_AN_ASSERTION = 5
_COMPUTED = re.compile(r"where (?:np\.)?(?:True|False|-?\d+)_? = (.*)")


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    failed, raised = trial.failed_call, trial.run.raised
    if failed is None or failed.is_release or not trial.went_wrong or stale_read(trial) or wrong_error(trial):
        return
    finding = _ignored(trial) if trial.is_like_its_twin and not _may_have_checked_its_output(trial, failed) else None
    if trial.subject.is_command:
        finding = finding or _other_output(trial)
    elif raised:
        finding = finding or _failed_assertion(trial, raised, failed)
    # Code that probes for a GPU is right to answer that there is none, and a singular matrix's determinant is 0.
    may_be_right = failed.family == "init" or failed.error == "info"
    # A guard's destructor that cannot restore the context has no way to say so.
    may_be_right |= failed.switches_context and any(each.is_destructor for each in failed.stack)
    if finding:
        yield replace(finding, severity=Severity.WARNING) if may_be_right else finding


def _ignored(trial: Trial) -> Finding | None:
    """A program can read the status and still end as its twin does, if it reports all failures in one way."""
    performed = Trial(trial.subject, trial.run.performed_twin or Run(), trial.control)
    later = next((call for call in trial.new_errors if trial.shows(call)), None)
    # The end of a capture is where CUDA itself reports what failed inside it, and NCCL does so for a group.
    is_reported_later = (later and later.error == "capture_invalidated") or any(
        each.ends_group for each in trial.new_errors
    )
    if performed.failed_call is None or is_reported_later:
        return None
    if performed.run.outcome != Outcome.PASSED or performed.has_other_output:
        # An ignored error can still be met as the last error, on a path that only the performed call opens.
        is_hidden = not trial.shows(performed.failed_call) and performed.shows(performed.failed_call)
        if not is_hidden:
            return None
    if later:
        effect = f"what was reported is {later.error} from {later.function} at {trial.subject.where(later)}"
    else:
        effect = _effect(trial)
    what, evidence = "ignored", _SAME_AS_TWIN
    if said := trial.said:
        what, evidence = "only logged", f"{evidence}, but for the message {said[0]!r}"
    return Finding("swallowed", f"the error was {what}, and {effect}", details=_details(trial), evidence=evidence)


def _details(trial: Trial) -> str:
    """A C++ framework gives the values on further lines."""
    raised = trial.run.raised
    if raised and trial.subject.native:
        return "\n".join(str(raised).splitlines()[:_LINES_OF_AN_ASSERTION])
    return first_line(raised) if raised else ""


def _effect(trial: Trial) -> str:
    run = trial.run
    if run.raised:
        return "the test then failed" + (f" at {trial.subject.where(run.raised.stack)}" if run.raised.stack else "")
    return f"it then exited with status {run.exit_code}" if run.exit_code else "it printed a wrong result"


def _may_have_checked_its_output(trial: Trial, failed: Call) -> bool:
    """A test for a null pointer is as good as one of the status. So it takes a sign that the program went on."""
    if not (failed.resource or "Get" in failed.function) or any(not call.is_release for call in trial.new_errors):
        return False
    usual = trial.control.calls_by_stack() if trial.control else {}
    later = {each.call.stack_id for each in trial.run.reached if each.after_fault and each.call.can_do_work}
    return failed.stack_id in later or later.isdisjoint(usual)


def _other_output(trial: Trial) -> Finding | None:
    run, control = trial.run, trial.control
    if control is None or run.twin is None or run.outcome != Outcome.PASSED:
        return None
    is_whole = set(control.stdout.splitlines()) <= set(run.stdout.splitlines())
    said = Trial(trial.subject, replace(run, twin=None), control).said
    message = "it exited with status 0, and printed something else than it does without faults"
    if not is_whole and _has_a_dead_thread(run):
        return Finding("swallowed", message, evidence=_DEAD_THREAD)
    if is_whole or any(line in run.messages for line in said) or (said and trial.shows(run.fired[0].call)):
        return None
    if said:
        evidence = f"it read the status, and {said[0]!r} may be a wrong result or a message"
        return Finding("swallowed", message, severity=Severity.WARNING, evidence=evidence)
    if trial.conditions or "Get" in run.fired[0].call.function:
        evidence = "it read the status, and may have rightly chosen another device or a default"
        return Finding("swallowed", message, severity=Severity.WARNING, evidence=evidence)
    return Finding("swallowed", message, evidence="it noticed the failure, and printed nothing that tells of it")


def _failed_assertion(trial: Trial, raised: Raised, failed: Call) -> Finding | None:
    subject = trial.subject
    is_reported = raised.chained or trial.shows(failed) or subject.surely_owns(failed.site)
    has_a_signal = _SIGNAL.search(first_line(raised)) or _NONE_AS_AN_ARRAY in raised.message
    if subject.native:
        has_a_signal = is_on_a_status(raised.message)
    if is_reported or has_a_signal or not is_own_assertion(trial, raised, failed):
        return None
    where = f" at {subject.where(raised.stack)}" if raised.stack else ""
    message = f"no error reached the test, which failed its own check{where}"
    finding = Finding("swallowed", message, details=_details(trial))
    if _has_a_dead_thread(trial.run):
        finding.evidence = _DEAD_THREAD
    elif said := trial.said:
        finding.severity, finding.evidence = Severity.WARNING, f"all that told of the error was {said[0]!r}"
    elif may_be_on_a_status(raised.message) if subject.native else _may_be_a_status(raised, failed):
        finding.severity, finding.evidence = Severity.WARNING, "the value that the test checked may be a status"
    elif trial.run.twin:
        finding.evidence = "the code noticed the failure, and gave no exception, status, log record or warning"
    else:
        finding.evidence = "the first exception was the test's own assertion, and it does not name the error"
    return finding


def _has_a_dead_thread(run: Run) -> bool:
    """The traceback that Python prints for one is no report of the program's."""
    return any(line.startswith("Exception in thread ") for line in run.messages.splitlines())


def _may_be_a_status(raised: Raised, failed: Call) -> bool:
    """Return whether the test asserted on a flag or a code, as the library gave it and not as the test computed it."""
    computed = _COMPUTED.search(raised.message)
    names = [frame.function.rpartition(".")[2] for frame in failed.stack]
    is_from_the_library = not computed or any(
        re.match(rf"(<(function|bound method) )?([\w.<>]+\.)?{re.escape(name)}\b", computed[1]) for name in names
    )
    return bool(_FLAG.match(raised.message.strip().partition("\n")[0])) and is_from_the_library
