"""The shim in other processes."""

from collections.abc import Sequence
from pathlib import Path

from .._records import Run
from .._rules import Fault


def environment(folder: Path, faults: Sequence[Fault], device: str, whole_stacks: bool) -> dict[str, str]:
    """The variables to add to a command's, so that it and all that it starts write their traces to `folder`."""
    return {}


def read(folder: Path) -> Run:
    """What the processes that wrote to `folder` did, even if they crashed."""
    return Run()
