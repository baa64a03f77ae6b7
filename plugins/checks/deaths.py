"""`crash` and `hang`."""

from collections.abc import Iterator

from faultcuda.plugin import Finding, Trial, hookimpl

_KINDS = {"crashed": "crash", "hung": "hang"}


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run = trial.run
    if run.outcome in _KINDS:
        yield Finding(
            _KINDS[run.outcome],
            f"the process {run.ending}",
            trial.subject.blame(run.ending_stack),
            details=run.ending_details,
        )
    elif run.raised and "builtins.SystemExit" in run.raised.types and not trial.subject.is_command:
        message = f"{run.raised} at {trial.subject.where(run.raised.stack)} would end the process"
        yield Finding("crash", message, trial.subject.blame(run.raised.stack))
    if (rerun := trial.next_run) and rerun.outcome in _KINDS:
        message = f"in the next run, without faults, the process {rerun.ending}"
        yield Finding(
            _KINDS[rerun.outcome], message, trial.subject.blame(rerun.ending_stack), details=rerun.ending_details
        )
