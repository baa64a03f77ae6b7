"""Changing every frame of a record."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from .calls import Frame, Stack

T = TypeVar("T")


def with_stacks(record: T, change: Callable[[Stack], Stack]) -> T:
    """Return a copy in which each stack has been through `change`. A frame that stands alone is a stack of one."""
    changed: Any = record
    if isinstance(record, Frame):
        [changed] = change((record,))
    elif isinstance(record, tuple) and record and isinstance(record[0], Frame):
        changed = change(record)
    elif record and type(record) in (list, tuple):
        changed = type(changed)([with_stacks(each, change) for each in changed])
    elif is_dataclass(record) and not isinstance(record, type):
        nested = {name: part for name, part in vars(record).items() if part and not isinstance(part, str | int)}
        changed = replace(record, **{name: with_stacks(part, change) for name, part in nested.items()})
    return cast(T, changed)


def moved_path(path: str, old: str, new: Path) -> str:
    return str(new / path.removeprefix(f"{old}/")) if path.startswith(f"{old}/") else path


def moved(record: T, old: str, new: Path) -> T:
    """Return a record from a checkout in the folder `old`, as if it had been made in `new`."""

    @cache
    def move(stack: Stack) -> Stack:
        return tuple(frame._replace(path=moved_path(frame.path, old, new)) for frame in stack)

    return record if old == str(new) else with_stacks(record, move)
