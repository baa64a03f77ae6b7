"""The stacks that this process has described. Each trial of a test has much the same, and a fork would lose them."""

from faultcuda._records import Stack

from .stacks import RawFrame, describe_stack, read_symbols, shortened, stack_id

_MOST_KEPT = 8192
_Key = tuple[str, tuple[RawFrame, ...]]
Described = dict[_Key, tuple[Stack, str]]
_known: Described = {}
_inherited: set[_Key] = set()


def describe_all(calls: list[_Key]) -> list[tuple[Stack, str]]:
    """Return the stack and the stack's id for each function and its frames."""
    if len(_known) > _MOST_KEPT:
        _known.clear()
        _inherited.clear()
    found = list(map(_known.get, calls))
    new = [each for each, described in zip(calls, found, strict=True) if not described]
    read_symbols({frame for _, frames in new for frame in frames})
    for function, frames in new:
        _known[function, frames] = shortened(describe_stack(frames)), stack_id(function, frames)
    return [described or _known[each] for each, described in zip(calls, found, strict=True)]


def news() -> Described:
    """Return what this process has described, and has not been told by `learn`."""
    return {key: _known[key] for key in _known.keys() - _inherited}


def learn(new: Described) -> None:
    """It also reads the symbols of their binaries, which further stacks are likely to pass through."""
    _known.update(new)
    _inherited.update(new)
    read_symbols({frame for _, frames in new for frame in frames})
