"""Whose bug a finding is.

It belongs to the code that acquired, raised, aborted or blocked. But what a dependency hands to the project is the
project's: a handle to release, an exception or a status to act on. So each kind has a rule that says whether the
finding lies wholly in the dependency. In doubt it is the project's.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from faultcuda._catalog import describe
from faultcuda._intercept.native import is_nvidia_library
from faultcuda._records import PROJECT, Finding, Frame, Run, Stack, plain_name, source_of

from .causes import is_in_handler, loop_around
from .project import Project
from .trial import Trial

_THRUST = re.compile(r"(?<![\w:])thrust::")


@dataclass(frozen=True)
class Route:
    """A stack, split where the project called out of its own code."""

    inside: Stack
    """The dependencies' frames, innermost first. It is empty if the project called CUDA itself."""
    callers: Stack
    """The project's frames."""

    @classmethod
    def of(cls, stack: Stack, project: Project) -> "Route":
        inside = takewhile(lambda frame: project.owner_of(frame) != PROJECT, stack)
        callers = (frame for frame in stack if project.owner_of(frame) == PROJECT)
        return cls(tuple(filter(project.owner_of, inside)), tuple(callers))

    @property
    def entry(self) -> tuple[str, str]:
        """The dependency's function that the project called."""
        return (self.inside[-1].path, self.inside[-1].function) if self.inside else ("", "")

    @property
    def has_native_caller(self) -> bool:
        return bool(self.callers) and not self.callers[0].path.endswith((".py", ">"))

    @property
    def enters_thrust(self) -> bool:
        """Thrust returns no status, and throws whatever error it sees."""
        return bool(_THRUST.search(plain_name(self.entry[1])))

    def is_same_statement(self, other: "Route") -> bool:
        """Return whether both lie in dependencies that one line of the project called, or on a thread of theirs."""
        return bool(self.inside and other.inside) and (self.callers == other.callers or not self.callers)

    def is_same_call(self, other: "Route") -> bool:
        return self.is_same_statement(other) and (self.entry == other.entry or not self.callers)


@dataclass(frozen=True)
class Evidence:
    trial: Trial
    finding: Finding
    project: Project

    @property
    def route(self) -> Route:
        """Where the finding happened."""
        return self.split(self.finding.stack) if self.finding.stack else self.failed

    @property
    def failed(self) -> Route:
        return self.split(self.finding.call.stack if self.finding.call else ())

    @property
    def run(self) -> Run:
        """The run that died: the trial, or the one after it."""
        return self.trial.run if self.trial.run.has_died else self.trial.run.rerun or self.trial.run

    def split(self, stack: Stack) -> Route:
        return Route.of(stack, self.project)


def dependency_frames(trial: Trial, finding: Finding, project: Project) -> Stack:
    """Return the frames to blame if the finding lies wholly in a dependency, and otherwise none."""
    evidence = Evidence(trial, finding, project)
    inside = evidence.route.inside
    if _is_the_librarys_doing(evidence) or _has_broken_itself(evidence) or _aborted_without_a_trace(evidence):
        return evidence.failed.inside[:1]
    # A check that names its cause and gives no stack has decided for itself.
    if (
        not inside
        or (finding.cause and not finding.stack)
        or not _RULES.get(finding.kind, _within_the_failed_call)(evidence)
    ):
        return ()
    owner = project.owner_of(inside[0])
    return tuple(frame for frame in inside if project.owner_of(frame) == owner)


def _is_the_librarys_doing(evidence: Evidence) -> bool:
    """A call inside cuBLAS or the like was failed. The project answers only for a status that the library gave it."""
    call, failed = evidence.finding.call, evidence.failed
    if not (call and call.is_inside_library and failed.inside):
        return False
    errors = (each.call for each in evidence.trial.run.real_errors if each.after_fault and each.call.library)
    was_told = any(evidence.split(each.stack).callers == failed.callers for each in errors)
    return not was_told or evidence.finding.kind in ("unrecovered", "stale-error")


def _has_broken_itself(evidence: Evidence) -> bool:
    """PyTorch's expandable segments do not roll a failed mapping back, and then trip an assertion of their own."""
    finding = evidence.finding
    is_mapping = finding.call is not None and finding.call.function in ("cuMemMap", "cuMemSetAccess")
    return is_mapping and "INTERNAL ASSERT FAILED" in finding.message and bool(evidence.failed.inside)


def _aborted_without_a_trace(evidence: Evidence) -> bool:
    """C++'s runtime can crash as it aborts, which loses the native frames. Python's show it in the failed call."""
    route, failed = evidence.route, evidence.failed
    is_abort = evidence.finding.kind == "crash" and "terminate called" in evidence.run.ending_details
    places = [[(frame.path, frame.line) for frame in each.callers] for each in (route, failed)]
    return (
        is_abort and bool(failed.inside) and not route.has_native_caller and places[0] == places[1] and not route.inside
    )


def _within_the_failed_call(evidence: Evidence) -> bool:
    return evidence.route.is_same_call(evidence.failed)


def _crash(evidence: Evidence) -> bool:
    route, run = evidence.route, evidence.run
    if run.last_message and route.has_native_caller:
        # The project could have caught the exception, unless it was leaving a destructor.
        return any(frame.is_destructor for frame in route.inside)
    return "SIGABRT" in run.ending or _got_nothing_broken(evidence)


def _hang(evidence: Evidence) -> bool:
    return _got_nothing_broken(evidence) and not any(map(_is_retried, evidence.route.callers))


def _got_nothing_broken(evidence: Evidence) -> bool:
    """Return whether the project cannot have ignored a status, and then passed on a null pointer or handle."""
    route, failed = evidence.route, evidence.failed
    if evidence.finding.call is None or route.is_same_statement(failed):
        return True
    return bool(failed.inside) and not _returns_statuses(failed)


def _returns_statuses(route: Route) -> bool:
    """Return whether the project called the dependency through an interface that does not raise."""
    is_native = route.has_native_caller and not route.enters_thrust
    return bool(route.callers) and (is_native or is_nvidia_library(route.inside[-1].path))


def _is_retried(frame: Frame) -> bool:
    """Return whether the line is a loop's condition, or is in a loop that catches its errors."""
    loop = loop_around(frame)
    return loop is not None and (loop.line == frame.line or is_in_handler(frame))


def _leak(evidence: Evidence) -> bool:
    """It is the dependency's if it was never handed over."""
    route, failed, control = evidence.route, evidence.failed, evidence.trial.control
    if evidence.trial.is_in_a_pool(evidence.finding.stack):
        return not (route.callers or failed.callers)  # A tensor lives as long as anyone refers to it.
    reached = (each for each in control.reached if each.call.stack == evidence.finding.stack) if control else ()
    release = next((each.released_from for each in reached), ())
    if not route.callers or (release and route.is_same_call(evidence.split(release))):
        return True
    # With equal stacks, the project may have called twice from one line, and have held the first result.
    return (route.is_same_call(failed) and route.inside != failed.inside) or _is_clean_up(route, evidence)


def _is_clean_up(route: Route, evidence: Evidence) -> bool:
    """Return whether, without faults, the project's line only releases. Such a line is handed nothing."""
    reached = evidence.trial.control.reached if evidence.trial.control else []
    calls = [each.call for each in reached if evidence.split(each.call.stack).callers == route.callers]
    return any(call.is_release for call in calls) and not any(describe(call.function).acquires for call in calls)


def _invalid_release(evidence: Evidence) -> bool:
    route = evidence.route
    releases = (each for each in evidence.trial.run.bad_releases if each.call.stack == evidence.finding.stack)
    earlier = evidence.split(next((each.earlier.stack for each in releases if each.earlier), ()))
    if any(frame.is_destructor for frame in route.inside):
        return bool(earlier.inside) or not earlier.callers
    return not route.callers or (route.is_same_call(earlier) and route.inside != earlier.inside)


def _swallowed(evidence: Evidence) -> bool:
    """It takes a sign that the dependency dropped the error, and none that the project could have."""
    failed, call = evidence.failed, evidence.finding.call
    if call is None or _returns_statuses(failed) or any(map(is_in_handler, failed.callers)):
        return False
    innermost = failed.inside[0]
    is_discarded = re.match(rf"[\w.]*\b{call.function}\(", source_of(innermost))
    return (
        bool(is_discarded) or innermost.is_in_library or failed.enters_thrust or any(map(is_in_handler, failed.inside))
    )


_RULES: dict[str, Callable[[Evidence], bool]] = {
    "crash": _crash,
    "hang": _hang,
    "leak": _leak,
    "late-release": _leak,
    "invalid-release": _invalid_release,
    "destructor-raised": lambda evidence: not evidence.route.callers,
    "unrecovered": lambda evidence: bool(evidence.finding.stack) and evidence.route.is_same_statement(evidence.failed),
    "swallowed": _swallowed,
    "unnoticed": _swallowed,
    "stale-error": _swallowed,
    "not-fired": lambda evidence: False,
}
