"""Did the program read the status? Where a trial leaves that in doubt, its twins settle it."""

from dataclasses import replace

from faultcuda._catalog import find_error
from faultcuda._faults import Fault, Twin, parse_spec
from faultcuda._judging import Trial
from faultcuda._records import Run

from .runner import Request
from .runs import Runs

_OTHER_ERRORS = ("not_supported", "oom")


def leaves_doubt(trial: Trial) -> bool:
    """Return whether the run went wrong, with no plain sign that the injected error is what it reported."""
    run, failed, raised = trial.run, trial.failed_call, trial.run.raised
    if failed is None or failed.is_release or not trial.went_wrong or run.unmodelled:
        return False
    if any(fault.twin or fault.error.needs for fault in trial.faults) or (
        raised and (raised.chained or failed.site in raised.stack)
    ):
        return False
    if not trial.subject.is_command and (raised is None or trial.subject.surely_owns(failed.site)):
        return False
    # A command that prints the error and skips nothing may have only printed it.
    skipped_calls = trial.control is not None and trial.control.calls_by_stack() - run.calls_by_stack()
    is_reported = trial.shows(failed) and (raised is not None or bool(skipped_calls))
    return not is_reported or any(not call.is_release for call in trial.new_errors)


def add_twins(runs: Runs, request: Request, trial: Trial) -> None:
    """Give the run its twin. If that goes alike, the next shows whether the lost call is what it failed of."""
    run = trial.run

    def variant(**changes: object) -> Run:
        parts = (part for spec in request.faults for part in parse_spec(spec).parts)
        specs = tuple(str(replace(part, **changes) if isinstance(part, Fault) else part) for part in parts)  # type: ignore[arg-type]
        return runs.one(replace(request, faults=specs, rerun=False, label=""))

    twin = variant(twin=Twin.SKIPPED)
    run.twin = twin if twin.fired else None
    if trial.is_like_its_twin:
        # Under the same name as a later error, nobody could tell which of the two the program reports.
        later, errors = {call.error for call in trial.new_errors}, [trial.errors[0].name, *_OTHER_ERRORS]
        error = find_error(next((name for name in errors if name not in later), errors[0]))
        run.performed_twin = variant(twin=Twin.PERFORMED, error=error)
