"""The stacks that this process has described. Each trial of a test has much the same, and a fork would lose them."""

import pickle
from contextlib import suppress
from pathlib import Path

from faultcuda._records import Stack

from .stacks import RawFrame, describe_stack, preload_symbols, shortened, stack_id

_MOST_KEPT = 8192
_FILE = "described-stacks"
_Key = tuple[str, tuple[RawFrame, ...]]
_known: dict[_Key, tuple[Stack, str]] = {}
_inherited: set[_Key] = set()


def describe_all(calls: list[_Key]) -> list[tuple[Stack, str]]:
    """Return the stack and the stack's id for each function and its frames."""
    if len(_known) > _MOST_KEPT:
        _known.clear()
        _inherited.clear()
    found = list(map(_known.get, calls))
    new = [each for each, described in zip(calls, found, strict=True) if not described]
    preload_symbols({frame for _, frames in new for frame in frames})
    for function, frames in new:
        _known[function, frames] = shortened(describe_stack(frames)), stack_id(function, frames)
    return [described or _known[each] for each, described in zip(calls, found, strict=True)]


def hand_over(folder: Path) -> None:
    """In a fork: leave what it has described for `take_over`."""
    if new := {key: _known[key] for key in _known.keys() - _inherited}:
        with suppress(OSError):
            (folder / _FILE).write_bytes(pickle.dumps(new))


def take_over(folder: Path, *, is_last: bool) -> None:
    """Learn what the last fork described, and read the symbols that its stacks pass through."""
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        new = pickle.loads((folder / _FILE).read_bytes())
        _known.update(new)
        _inherited.update(new)
        preload_symbols({frame for _, frames in new for frame in frames})
        if is_last:
            (folder / _FILE).unlink()
