"""`wrong-error`: another exception hides the CUDA error."""

import re
from collections.abc import Iterator

from faultcuda.plugin import Call, Finding, Outcome, Raised, Trial, hookimpl, source_of

from .stale_errors import stale_read

_ASSERTIONS = {"builtins.AssertionError", "builtins.Failed", "_pytest.outcomes.Failed"}
_OF_THE_FRAMEWORK = {"doctest.DocTestFailure", "c++.failed assertion"}
_ACCIDENTS = {"builtins.TypeError", "builtins.AttributeError", "builtins.NameError", "builtins.LookupError"}


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    if not stale_read(trial) and (finding := wrong_error(trial)):
        yield finding


def wrong_error(trial: Trial) -> Finding | None:
    subject, failed, raised = trial.subject, trial.failed_call, trial.run.raised
    if failed is None or raised is None or trial.run.outcome != Outcome.FAILED:
        return None
    if "builtins.SystemExit" in raised.types or is_own_assertion(trial, raised, failed):
        return None
    what = f"{raised} at {subject.where(raised.stack)}"
    if subject.raises:
        if not set(subject.raises).isdisjoint(raised.types):
            return None
        names = " or ".join(name.rpartition(".")[2] for name in subject.raises)
        # Turning a dependency's exception into the one that `raises=` names is the project's job.
        cause, evidence = (
            subject.blame(raised.stack),
            "the exception that reached the test is not one that raises= names",
        )
        return Finding("wrong-error", f"expected {names}, but got {what}", cause, evidence=evidence)
    if _ACCIDENTS.isdisjoint(raised.types) or _is_meant(raised) or _got_none(trial, raised) or trial.shows(failed):
        return None
    evidence = "no statement raised that exception on purpose, and it does not name the error"
    return Finding("wrong-error", f"the CUDA error is hidden by {what}", stack=raised.stack, evidence=evidence)


def _is_meant(raised: Raised) -> bool:
    """Return whether the project raised it on purpose. An accident can happen in the line of a `raise` too."""
    module, _, name = raised.types[0].rpartition(".")
    if not raised.stack or raised.stack[0].vendor:
        return False
    return module != "builtins" or bool(re.search(rf"\braise\s+{name}\b", source_of(raised.stack[0])))


def _got_none(trial: Trial, raised: Raised) -> bool:
    """Return whether the test itself tripped over a None, which the library chose to give it."""
    is_in_the_test = trial.subject.owns(next(iter(raised.stack), None))
    return is_in_the_test and "NoneType" in raised.message and trial.run.twin is not None and not trial.is_like_its_twin


def is_own_assertion(trial: Trial, raised: Raised, failed: Call) -> bool:
    """Return whether it is an assertion of the test, or of a helper that did not get the failed call's status."""
    subject = trial.subject
    frames = [frame for frame in raised.stack if not frame.vendor]
    if not _OF_THE_FRAMEWORK.isdisjoint(raised.types):
        return True
    if _ASSERTIONS.isdisjoint(raised.types) or not frames:
        return False
    if subject.owns(frames[0]):
        return True
    if not subject.is_test_file(frames[0].path):
        return False
    maker = failed.site
    if raised.stack[0].vendor or maker is None or not subject.is_test_file(maker.path):
        return True
    # The library lives beside its tests, so this may be its own check of the status.
    return not any(
        frame in failed.stack or (frame.path, frame.function) == (maker.path, maker.function)
        for frame in frames
        if not subject.owns(frame)
    )
