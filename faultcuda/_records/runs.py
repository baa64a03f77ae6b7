"""What was observed in one run of a test or a command."""

from collections import Counter
from dataclasses import dataclass, field, fields
from enum import StrEnum

from faultcuda._errors import InternalError

from .calls import Call, Stack

NATIVE_ASSERTION, NATIVE_EXCEPTION = "c++.failed assertion", "c++.exception"
"""The types of what a C++ test fails with."""


class Outcome(StrEnum):
    """How a run ended. Each is equal to its text."""

    UNKNOWN = ""
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    CRASHED = "crashed"
    HUNG = "hung"
    NOT_STARTED = "could not start"


@dataclass(frozen=True)
class Reached:
    """All the calls that one stack made."""

    call: Call
    count: int
    released_from: Stack = ()
    """Where what it acquired was last released."""
    after_fault: int = 0
    """How many of the calls came after the first one that was failed."""


@dataclass(frozen=True)
class Firing:
    fault: str
    """The spec."""
    call: Call
    """Its `error` is the injected one."""
    status_discarded: bool = False
    """Whether the calling line is known to throw the status away."""


@dataclass(frozen=True)
class ScopedFault:
    """A fault that a C++ program armed itself, through faultcuda.hpp."""

    spec: str
    test: int
    """The number of the test that armed it, as for a call."""


@dataclass(frozen=True)
class Raised:
    types: tuple[str, ...]
    """The exception's class, then its bases, each as `module.name`."""
    message: str
    stack: Stack
    chained: bool = False
    """Whether it was raised while another was being handled."""

    def __str__(self) -> str:
        return f"{self.types[0].rpartition('.')[2]}: {self.message}".removesuffix(": ")


@dataclass(frozen=True)
class BadRelease:
    call: Call
    reason: str
    earlier: Call | None = None
    """The release or the acquisition that proves it bad."""


@dataclass(frozen=True)
class StaleRead:
    """An injected error that was read as the last error after later calls had succeeded."""

    call: Call
    firing: Firing


@dataclass(frozen=True)
class RealError:
    """A call that failed though no fault selected it."""

    call: Call
    after_fault: bool


@dataclass(frozen=True)
class Hazard:
    """Two things that a condition brought into a harmful order."""

    description: str
    """It names each by a placeholder, as in `the copy queued at {0} had not run when {1} wrote to its source`."""
    stacks: tuple[Stack, ...]
    is_certain: bool = True
    """False if it is not known that the two used the same bytes."""


@dataclass
class ChildProcess:
    """What became of a process that the run forked or started."""

    ending: str = ""
    """How it crashed, such as `died of SIGABRT`. Empty if it exited, or was killed."""
    ending_stack: Stack = ()
    raised: Raised | None = None
    """The exception that ended it."""
    unraisable: list[Raised] = field(default_factory=list)
    fired: list[Firing] = field(default_factory=list)
    has_inherited_cuda: bool = False
    """Whether it was forked from a process in which CUDA had started."""
    refused_calls: list[Call] = field(default_factory=list)
    """Those that CUDA refused for that reason: in order, and one for each stack."""

    @property
    def went_wrong(self) -> bool:
        return bool(self.ending or self.raised or self.unraisable)

    def absorb(self, part: "ChildProcess") -> None:
        """Add what another shim or moment observed."""
        for name, theirs in vars(part).items():
            mine = getattr(self, name)
            setattr(self, name, mine + theirs if isinstance(mine, list) else theirs or mine)


@dataclass
class Run:
    outcome: Outcome = Outcome.UNKNOWN
    seconds: float = 0
    faults: list[str] = field(default_factory=list)
    """The specs that were armed."""
    reached: list[Reached] = field(default_factory=list)
    fired: list[Firing] = field(default_factory=list)
    """The first few firings of each fault."""
    timeline: list[Call] = field(default_factory=list)
    """The acquisitions, releases and injected failures around the first firing, in order."""
    survivors: list[Call] = field(default_factory=list)
    """The acquisitions of this run that nothing had released when it ended."""
    bounded: list[str] = field(default_factory=list)
    """The ids of the stacks, and the names of the pools, that stopped growing when the fault was repeated."""
    retired: list[int] = field(default_factory=list)
    """The handles from before this run that it released."""
    late_releases: list[Call] = field(default_factory=list)
    """The acquisitions that only the cycle collector released."""
    bad_releases: list[BadRelease] = field(default_factory=list)
    pool_growth: list[tuple[str, int]] = field(default_factory=list)
    """For each framework's pool, how many more bytes were in use at the end than at the start."""
    stale_reads: list[StaleRead] = field(default_factory=list)
    open_captures: list[Call] = field(default_factory=list)
    context_before: str = ""
    context_after: str = ""
    """The main thread's context in words, such as `device 0`. Empty if it has none."""
    context_switch: Call | None = None
    """The last call that set it."""
    raised: Raised | None = None
    """The first exception that the test did not catch."""
    unraisable: list[Raised] = field(default_factory=list)
    unmodelled: list[str] = field(default_factory=list)
    """What the simulator refused. Such a run gives no finding."""
    notes: list[str] = field(default_factory=list)
    ending: str = ""
    """How the process crashed or hung, such as `died of SIGABRT`."""
    ending_stack: Stack = ()
    ending_details: str = ""
    """The stacks of its threads, and its last output."""
    exit_code: int | None = None
    stdout_digest: str | None = None
    """Only for a command."""
    rerun: "Run | None" = None
    """The next run in the same process, without faults. For a command's control, a second control."""
    repeats: "list[Run]" = field(default_factory=list)
    """Further runs with the same faults in the same process, where they were asked for."""
    growing: list[str] = field(default_factory=list)
    """The ids of the stacks, and the names of the pools, that kept growing when the fault was repeated."""
    last_message: str = ""
    """The `what()` of the uncaught C++ exception that ended the process."""
    internal_errors: list[str] = field(default_factory=list)
    """How faultcuda itself failed. Such a run gives no finding."""
    real_errors: list[RealError] = field(default_factory=list)
    """In order, and one for each stack before the fault and after it."""
    hazards: list[Hazard] = field(default_factory=list)
    imposed: list[str] = field(default_factory=list)
    """The specs of the conditions that wait for some call, and met one."""
    children: list[ChildProcess] = field(default_factory=list)
    """Those in which something went wrong, or a fault fired."""
    left_error: str = ""
    """The runtime's last error in the main thread, at the end of a run in which a fault fired."""
    stdout: str = ""
    """Only for a command. Of a very long one, the start and the end."""
    messages: str = ""
    """A command's stderr. For a test in a sweep, its log records, its warnings and what it printed."""
    twin: "Run | None" = None
    """The same trial with the call skipped, but reporting success. A sweep makes it only where it is in doubt."""
    performed_twin: "Run | None" = None
    """The same trial with the call performed, but reporting the error."""
    scoped_faults: list[ScopedFault] = field(default_factory=list)
    """Their specs are in `faults` too."""
    pool_survivors: list[Call] = field(default_factory=list)
    """The requests still in use in each pool that grew, summed by stack. Their `resource` is the pool's name."""

    @classmethod
    def of_refusals(cls, messages: list[str]) -> "Run":
        """Return a run with what the simulator said of calls that it could not answer."""
        prefix = InternalError.PREFIX
        failures = [message.removeprefix(prefix) for message in messages if message.startswith(prefix)]
        return cls(unmodelled=[each for each in messages if not each.startswith(prefix)], internal_errors=failures)

    @property
    def has_died(self) -> bool:
        """Whether its process crashed or hung."""
        return self.outcome in (Outcome.CRASHED, Outcome.HUNG)

    def calls_by_stack(self) -> Counter[str]:
        counts = Counter[str]()
        for each in self.reached:
            counts[each.call.stack_id] += each.count
        return counts

    def absorb(self, part: "Run") -> None:
        """Add what another shim, process or moment observed."""
        for name in _FIELDS:
            mine, theirs = getattr(self, name), getattr(part, name)
            if isinstance(mine, list):
                mine.extend(theirs)
            elif isinstance(mine, Run) and theirs:
                mine.absorb(theirs)
            elif theirs:
                setattr(self, name, theirs)


_FIELDS = [each.name for each in fields(Run)]
