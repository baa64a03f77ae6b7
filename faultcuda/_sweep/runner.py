"""What a sweep needs from whatever runs its trials."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from .._records import Run


@dataclass(frozen=True)
class Request:
    faults: tuple[str, ...] = ()
    limit: float = 600
    """In seconds."""
    caches: tuple[str, ...] = ()
    """The ids of the stacks that leave survivors without any fault."""
    start: str = "any"
    """For a runner that keeps state: `fresh` needs a new process, and `warm` one that has run this test already."""
    label: str = ""
    """The context that coverage.py records the run under."""
    rerun_always: bool = False
    """Also after an error that nothing recovers from, to learn whether the process can be used again."""


class Runner(ABC):
    keeps_state = False
    """Whether a run sees what the earlier ones left, as in a worker that holds a GPU."""
    is_fresh = True
    """Whether nothing has run yet in the process that the next run would get."""
    width = 1
    """How many runs can go at once."""

    @abstractmethod
    def run(self, request: Request) -> Run: ...

    def run_together(self, requests: list[Request]) -> list[Run]:
        return list(map(self.run, requests))
