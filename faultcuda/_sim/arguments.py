"""Where C's calling convention puts each argument, among the words and the floats that the bridge sends."""

from collections.abc import Iterable, Iterator
from platform import machine
from typing import NamedTuple

_IS_X86 = machine() == "x86_64"
_REGISTERS = 6 if _IS_X86 else 8


class ArgumentPlace(NamedTuple):
    offset: int
    """In bytes. The words of the integer registers come first, and then those of the stack."""
    is_float: bool = False
    by_address: bool = False
    """The word is the address of a copy, as for a large struct on AArch64."""


def place_arguments(arguments: Iterable[tuple[int, bool]]) -> Iterator[ArgumentPlace]:
    """Each is given as its size in bytes, and whether it is a float."""
    register, stack, floats = 0, _REGISTERS, 0
    for size, is_float in arguments:
        by_address = size > 16 and not _IS_X86
        words = 1 if by_address else -(-size // 8)
        if is_float:
            yield ArgumentPlace(8 * floats, is_float=True)
            floats += words
        elif words <= 2 and register + words <= _REGISTERS:
            yield ArgumentPlace(8 * register, by_address=by_address)
            register += words
        else:
            yield ArgumentPlace(8 * stack, by_address=by_address)
            stack += words
