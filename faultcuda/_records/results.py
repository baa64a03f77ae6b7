"""What is concluded from the runs."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from .calls import Call, Frame, Stack, user_frames
from .runs import Outcome
from .signatures import Line, Signature, without_root

PROJECT = "project"
"""The owner of a finding that is not a dependency's."""


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Verdict(StrEnum):
    """What came of failing a call. A site has the first of these that any of its attempts has."""

    FAILED = "failed"
    """It gave an error finding, even a suppressed one."""
    UNMODELLED = "unmodelled"
    CUT = "cut"
    """`max-trials` or `budget` left it out."""
    SURVIVED = "survived"
    NOT_FIRED = "not-fired"
    UNTRIED = "untried"
    """It was reached where no sweep could fail it, or its sweep ended early."""


@dataclass
class Finding:
    """A check sets the first five fields, `stack` and `evidence`, and faultcuda the rest."""

    kind: str
    message: str
    cause: Stack = ()
    """The lines to blame, innermost first. Findings of one kind with one cause are the same bug."""
    severity: str = Severity.ERROR
    details: str = ""
    """Further lines, such as the stacks of a hang."""
    test: str = ""
    fault: str = ""
    """The spec. Empty if the finding needs no fault."""
    call: Call | None = None
    """The call that was failed."""
    replay: str = ""
    timeline: list[Call] = field(default_factory=list)
    count: int = 1
    """How many of the test's trials gave it."""
    suppressed: str = ""
    """Why it does not fail the run: `baseline`, or `accepted: REASON`."""
    stack: Stack = ()
    """Where the code acquired, raised, aborted or blocked. It decides the owner, and the cause if none is given."""
    owner: str = PROJECT
    """`project`, or a dependency's name and version."""
    inexact_causes: list[Stack] = field(default_factory=list)
    """What a baseline's entry calls the cause, if the entry is not marked as exact."""
    evidence: str = ""
    """What was observed that shows the bug, in one line."""
    needs_no_fault: bool = False
    """Whether it stays an error in a sweep's run without faults, since no test does such a thing on purpose."""

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.is_error else f' ({self.severity})'}: {self.message}"

    @property
    def is_error(self) -> bool:
        return self.severity == Severity.ERROR

    @property
    def is_in_dependency(self) -> bool:
        return self.owner != PROJECT

    @property
    def blamed(self) -> Stack:
        """Its cause or, if the check named none, the line that made the failed call."""
        return self.cause or (user_frames(self.call.stack)[:1] if self.call else ())

    @property
    def site(self) -> Frame | None:
        """The user's line that made the failed call or, without one, the first line to blame."""
        return (self.call and self.call.site) or next(iter(self.cause), None)

    def fails(self, *, strict: bool) -> bool:
        return not self.suppressed and (strict or self.is_error)

    def signature(self, root: Path) -> Signature:
        """Return what identifies it in a baseline."""
        return self._signature([Line.numbered(frame, root) for frame in self.blamed], root)

    def inexact_signatures(self, root: Path) -> list[Signature]:
        causes = self.inexact_causes or [self.blamed]
        return [self._signature([Line.of(frame, root) for frame in cause], root) for cause in causes]

    def _signature(self, lines: list[Line], root: Path) -> Signature:
        # With no line to blame, the test stands in. Otherwise one such finding would excuse all of its kind.
        return Signature(self.kind, tuple(lines or [Line("", without_root(self.test, root), "")])).normalized()


@dataclass(frozen=True)
class Attempt:
    """The trials of one test that fail one call stack with one error and end alike."""

    call: Call
    error: str
    """Empty if no trial was planned."""
    verdict: Verdict
    kinds: tuple[str, ...] = ()
    """The kinds of the findings, warnings too."""
    count: int = 1


@dataclass(frozen=True)
class Handler:
    """An `except` block that ran while coverage.py was measuring."""

    frame: Frame
    faulted: bool


@dataclass
class Result:
    """All that is known of one test or command."""

    id: str
    outcome: Outcome
    """That of the run without faults, or of the marked test."""
    trials: int = 0
    swept: bool = False
    """Whether a sweep was asked for, even if none could be made."""
    calls: int = 0
    fired: int = 0
    findings: list[Finding] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    unswept: list[Call] = field(default_factory=list)
    """The calls that `only` or `changed` left out."""
    notes: list[str] = field(default_factory=list)
    """Why it was not swept, what the simulator refused, and the faults of its kernels."""
    handlers: list[Handler] = field(default_factory=list)
    unmodelled: bool = False
    """Whether it could not be swept because it needs something that the simulator does not model."""
    only_dependencies: bool = False
    """Whether every call that its sweep failed was a dependency's, with no code of the project above it."""
    internal_errors: list[str] = field(default_factory=list)
    """How faultcuda itself failed."""
    shares_with: str = ""
    """At `depth=quick`, the test whose trials stand for this one's."""
    left: int = 0
    """How many trials `budget` left. If it left the whole test, that is one for each site, and at least one."""

    def add_notes(self, notes: list[str]) -> None:
        self.notes += [note for note in dict.fromkeys(notes) if note not in self.notes]


def identity(finding: Finding) -> tuple[object, ...]:
    """Return what two findings share if they are the same bug."""
    return finding.kind, tuple(frame.untyped for frame in finding.blamed) or finding.message
