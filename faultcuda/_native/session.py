"""The shim in this process."""

from pathlib import Path

from .._records import Run
from .._rules import Fault


class Tally:
    """An armed fault's counts, which both shims share."""

    matches: int

    def next_match(self) -> int:
        """Count a matching call, and return its number, from 1."""
        raise NotImplementedError

    def charge(self, size: int) -> int:
        """Add to the bytes allocated under the fault (negative for a release), and return the sum."""
        raise NotImplementedError


class Native:
    sticky: int
    """The sticky error that every call now returns, or 0. Both shims read and write it."""
    pending: int
    """The sticky error that the next synchronizing call will reveal, or 0."""

    def begin(self, whole_stacks: bool) -> None:
        """Start a run. Without `whole_stacks`, only calls that a rule or the ledger needs get a stack."""

    def arm(self, fault: Fault) -> Tally:
        """A fault that `environment` gave this process is armed already, and its tally is returned."""
        raise NotImplementedError

    def disarm(self, tally: Tally) -> None: ...

    def quiet_flag(self) -> memoryview:
        """This thread's byte. While it is 1, calls are neither counted nor failed."""
        raise NotImplementedError

    def lasting(self, on: bool) -> None:
        """While on, no thread's calls are reached or failed, and what they acquire is no survivor. It nests."""

    def exiting(self) -> None:
        """Say that the process has begun to exit, which is when EXIT faults start to match."""

    def holds(self, resource: str, handle: int) -> bool:
        """Whether the driver has handed this out and not got it back, through either shim."""
        raise NotImplementedError

    def observe(self) -> Run:
        """What happened since `begin`."""
        raise NotImplementedError

    def settle(self) -> None:
        """End a test: clear the sticky and last errors, end open captures, and perform refused releases."""


def attach(device: str, folder: Path | None) -> Native | None:
    """Load the stand-in, or find the one that is loaded. None on the simulator, or if there is a `problem`.

    With a `folder`, the trace is kept there for `read`. Raises FaultcudaError if CUDA was loaded first.
    """
    return None
