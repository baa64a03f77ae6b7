"""`stale-error`: the code recovered, and left the runtime's last error for whoever reads it next."""

import re
from collections.abc import Iterator

from faultcuda.plugin import Call, Finding, Frame, Outcome, Raised, Run, Severity, Trial, hookimpl, source_of

_READ = re.compile(
    r"cuda(Get|PeekAt)LastError|\w*(LAUNCH|KERNEL)\w*CHECK|CHECK\w*(LAUNCH|KERNEL|LAST)|getLastCudaError"
)
_CLEARING = re.compile(r"(^|[:;)] |\(void\)|\b_ = )[\w.:]*cudaGetLastError\(\);?\s*(#|//|$)")
_LINES_AFTER_A_LAUNCH = 3


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    if finding := stale_read(trial) or _left_at_the_end(trial):
        yield finding


def stale_read(trial: Trial) -> Finding | None:
    """Return a finding if the run itself read the old error, and failed."""
    run = trial.run
    if not run.fired or not trial.recoverable:
        return None
    if trial.subject.native:
        return _read_in_native_code(trial)
    if run.raised:
        return _read_in_python(trial, run.raised) if run.outcome == Outcome.FAILED else None
    return _read_in_native_code(trial) if trial.subject.is_command else None


def _read_in_python(trial: Trial, raised: Raised) -> Finding | None:
    """A call whose status is thrown away has not been recovered from: a later read of the last error checks it."""
    for read in (each for each in trial.run.stale_reads if not _only_clears(each.call.stack)):
        is_the_cause = read.call.site in raised.stack or trial.shows(read.firing.call)
        if is_the_cause and not read.firing.status_discarded and not trial.subject.owns(read.firing.call.site):
            return _was_read(trial, read.call, raised)
    return None


def _read_in_native_code(trial: Trial) -> Finding | None:
    """An acquisition that the run without faults does not make shows that the program had recovered."""
    run, control = trial.run, trial.control
    failures = [index for index, call in enumerate(run.timeline) if call.error]
    if control is None or run.outcome == Outcome.PASSED or len(failures) < 2:
        return None
    read, since = run.timeline[failures[-1]], run.timeline[failures[-2] + 1 : failures[-1]]
    extra = run.calls_by_stack() - control.calls_by_stack()
    has_recovered = any(call.stack_id in extra and call.family != "destroy" for call in since)
    if read.reads_last_error and has_recovered and not _only_clears(read.stack) and not _had_failed_before(trial, read):
        return _was_read(trial, read, read.error)
    return None


def _had_failed_before(trial: Trial, read: Call) -> bool:
    """Return whether a C++ test had been told of the error, and went on to another statement or section."""
    raised, failed = trial.run.raised, trial.failed_call
    if not (trial.subject.native and raised and raised.stack and failed):
        return False
    told, (reading, failing) = (
        raised.stack[0].line,
        (max((frame.line for frame in call.stack if trial.subject.owns(frame)), default=0) for call in (read, failed)),
    )
    return told < reading or told == failing != reading


def _only_clears(read: tuple[Frame, ...]) -> bool:
    """Return whether its line throws the last error away."""
    return any(_CLEARING.search(source_of(line)) for line in read[:1])


def _was_read(trial: Trial, read: Call, result: object) -> Finding:
    message = f"the code went on, then {read.function} at {trial.subject.where(read)} read the old error: {result}"
    return Finding("stale-error", message, evidence="other calls had succeeded between the failure and that read")


def _left_at_the_end(trial: Trial) -> Finding | None:
    run, control, failed = trial.run, trial.control, trial.failed_call
    if control is None or failed is None or run.outcome != Outcome.PASSED or trial.failure_lasts:
        return None
    has_recovered = trial.said or run.calls_by_stack() != control.calls_by_stack()
    is_the_tests = trial.subject.owns(failed.site) and not trial.subject.is_command
    if run.left_error != failed.error or not has_recovered or is_the_tests or failed.is_release:
        return None
    message, evidence = "the code recovered, and left the last error set", f"at the end it was still {failed.error}"
    if reader := _reader(trial, control):
        return Finding("stale-error", message, evidence=f"{evidence}, and {trial.subject.where((reader,))} reads it")
    return Finding("stale-error", message, severity=Severity.WARNING, evidence=evidence)


def _reader(trial: Trial, control: Run) -> Frame | None:
    """Return a line of the project that reads the last error without faults, unless the project clears it first.

    On a GPU, native code's reads are not seen, so the lines after each launch stand in for them.
    """
    sites = [(each.call, site) for each in control.reached if (site := each.call.site) and not site.vendor]
    reads = [site for call, site in sites if call.reads_last_error]
    launches = (site for call, site in sites if call.family == "launch" and site.line and not site.path.endswith(".py"))
    for launch in () if reads else launches:
        near = (launch._replace(line=launch.line + step) for step in range(-1, _LINES_AFTER_A_LAUNCH + 1))
        reads += [line for line in near if _READ.search(source_of(line))]
    if any(_only_clears((line,)) for line in reads):
        return None
    return next((line for line in reads if trial.subject.is_command or not trial.subject.owns(line)), None)
