"""What a sweep needs from whatever runs its trials."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum, auto

from faultcuda._faults import parse_spec
from faultcuda._records import Run


class Start(StrEnum):
    """Which process a run needs, if the runner keeps one from run to run."""

    ANY = auto()
    FRESH = auto()
    """One in which nothing has run."""
    WARM = auto()
    """One that has run this test already."""


@dataclass(frozen=True)
class Request:
    faults: tuple[str, ...] = ()
    limit: float = 600
    """In seconds."""
    caches: tuple[str, ...] = ()
    """The ids of the stacks that leave survivors without any fault."""
    start: Start = Start.ANY
    label: str = ""
    """The context that coverage.py records the run under."""
    repeats: int = 0
    """How many more times to run it with the faults, in the same process."""
    rerun: bool = True
    """Whether to end with a run without faults, in the same process."""

    @property
    def fails_calls(self) -> bool:
        """Whether it has a fault, and not only conditions."""
        return any(parse_spec(spec).faults for spec in self.faults)


class Runner(ABC):
    keeps_state = False
    """Whether a run sees what the earlier ones left, as in a worker that holds a GPU."""
    is_fresh = True
    """Whether nothing has run yet in the process that the next run would get."""
    can_repeat = True
    """Whether one process can run the test twice. If not, `repeats` and `rerun` are ignored."""
    most_at_once = 1
    device = "sim"

    @abstractmethod
    def run_together(self, requests: list[Request]) -> list[Run]: ...

    def run(self, request: Request) -> Run:
        return self.run_together([request])[0]
