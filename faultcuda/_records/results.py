"""What is concluded from the runs."""

from dataclasses import dataclass, field
from pathlib import Path

from .calls import Call, Frame, Stack, user_frames
from .signatures import Line, Signature


@dataclass
class Finding:
    """A check sets the first five fields, and faultcuda the rest."""

    kind: str
    message: str
    cause: Stack = ()
    """The lines to blame, innermost first. Findings of one kind with one cause are the same bug."""
    severity: str = "error"
    """error or warning."""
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

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.severity == 'error' else f' ({self.severity})'}: {self.message}"

    @property
    def blamed(self) -> Stack:
        """Its cause or, if the check named none, the line that made the failed call."""
        return self.cause or (user_frames(self.call.stack)[:1] if self.call else ())

    @property
    def site(self) -> Frame | None:
        """The user's line that made the failed call or, without one, the first line to blame."""
        return (self.call and self.call.site) or next(iter(self.cause), None)

    def fails(self, *, strict: bool) -> bool:
        return not self.suppressed and (strict or self.severity == "error")

    def signature(self, root: Path) -> Signature:
        """With no line to blame, the test stands in: otherwise one such finding would excuse all of its kind."""
        lines = tuple(Line.of(frame, root) for frame in self.blamed)
        return Signature(self.kind, lines or (Line("", self.test.replace(f"{root}/", ""), ""),))


@dataclass(frozen=True)
class Attempt:
    """The trials of one test that fail one call stack with one error and end alike."""

    call: Call
    error: str
    verdict: str
    """survived, failed (an error finding, even a suppressed one), not-fired, unmodelled, or cut (by max-trials)."""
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
    outcome: str
    """That of the run without faults, or of the marked test."""
    trials: int = 0
    swept: bool = False
    """Whether a sweep was asked for, even if none could be made."""
    calls: int = 0
    fired: int = 0
    findings: list[Finding] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    unswept: list[Call] = field(default_factory=list)
    """The calls that the sweep has no error for, or that `only` left out."""
    notes: list[str] = field(default_factory=list)
    """Why it was not swept, what the simulator refused, and the faults of its kernels."""
    handlers: list[Handler] = field(default_factory=list)
