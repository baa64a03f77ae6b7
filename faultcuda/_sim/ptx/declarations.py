"""Declarations of variables, parameters and registers, and their layout in memory."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.spaces import Space
from faultcuda._sim.ptx.values import DTYPES, parse_integer, parse_literal
from faultcuda._sim.sizes import round_up

IDENTIFIER = r"[A-Za-z_$%][\w$]*+"

_DECLARABLE = (Space.REG, Space.PARAM, Space.LOCAL, Space.SHARED, Space.GLOBAL, Space.CONST)
_QUALIFIER = re.compile(r"\s*\.(?:align\s+(\w+)|attribute\s*\(([^)]*)\)|(\w+))")
_DECLARATOR = re.compile(rf"\s*({IDENTIFIER})\s*(?:<\s*(\w+)\s*>|((?:\[\s*\w*\s*\]\s*)*))\s*")
_ADDRESS = re.compile(rf"(?:(0[xX]\w+)\()?(?:generic\()?({IDENTIFIER})\)?(?:\+(-?\w+))?\)?")
_OPAQUE = {"texref", "samplerref", "surfref"}


class Variable(NamedTuple):
    name: str
    space: Space
    ptx_type: str  # the type of an element
    size: int
    alignment: int
    is_array: bool
    managed: bool
    extern: bool
    numbered: int | None  # the 9 of %r<9>, which declares %r0 to %r8
    initializer: list[str]

    def initial_bytes(self, address_of: Callable[[str], int]) -> bytes:
        """Return the bytes that the initializer gives. Any after them are zero."""
        if self.ptx_type in ("b8", "u8") and all(len(item) < 4 and item.isdecimal() for item in self.initializer):
            return bytes(int(item) & 0xFF for item in self.initializer)  # strings and tables, which can be long
        return b"".join(self._element(item, address_of) for item in self.initializer)

    def _element(self, text: str, address_of: Callable[[str], int]) -> bytes:
        if match := _ADDRESS.fullmatch(text):
            address = address_of(match[2]) + parse_integer(match[3] or "0")
            if mask := parse_integer(match[1] or "0"):  # one byte of an address, in a packed struct
                address = (address & mask) // (mask & -mask)
            text = str(address)
        return bytes(parse_literal(text, self.ptx_type).tobytes())

    @property
    def names_used(self) -> set[str]:
        """The variables and functions whose addresses are in the initial value."""
        return {match[2] for item in set(self.initializer) if (match := _ADDRESS.fullmatch(item))}


def parse_declaration(text: str) -> list[Variable]:
    """Return the variables of a declaration such as `.global .align 4 .b8 table[16] = {1, 2}` or `.reg .b32 a, b`."""
    head, _, initial = text.partition("=")
    words, alignment, position = [], 0, 0
    while match := _QUALIFIER.match(head, position):
        position = match.end()
        if match[1] and "ptr" not in words:  # after .ptr it is the alignment of what is pointed to
            alignment = parse_integer(match[1])
        words.append(match[3] or (match[2] or "").strip(". "))
    if _OPAQUE.intersection(words):
        words.append("b64")  # a handle; the instructions that take one are refused
    space = next((Space(word) for word in words if word in _DECLARABLE), None)
    ptx_type = next((word for word in words if word in DTYPES), None)
    declarators = [_DECLARATOR.fullmatch(part) for part in head[position:].split(",")]
    if not space or not ptx_type or not all(declarators) or alignment & (alignment - 1) or alignment > 1 << 20:
        raise InvalidPtx(f"cannot read the declaration {' '.join(head.split())[:80]!r}")
    width = next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    if width > 1 and space == Space.REG:
        raise Unmodelled("the simulator does not model vector registers (.reg .v2 and .v4)")
    element = DTYPES[ptx_type].itemsize * width
    items = re.findall(r"[^{},]+", "".join(initial.split()))
    variables = []
    for name, numbered, shape in (match.groups() for match in declarators if match):
        size = element
        for extent in re.findall(r"\[\s*(\w*)", shape or ""):
            size *= parse_integer(extent) if extent else len(items)
        if len(items) * DTYPES[ptx_type].itemsize > size:
            raise InvalidPtx(f"{name} has more initial values than elements")
        count = parse_integer(numbered) if numbered else None
        flags = bool(shape) or width > 1, "managed" in words, "extern" in words
        variables.append(Variable(name, space, ptx_type, size, alignment or element, *flags, count, items))
    return variables


def lay_out(variables: Iterable[Variable], start: int = 0) -> tuple[list[int], int]:
    """Return each variable's offset, and where the last one ends."""
    offsets = []
    for variable in variables:
        offsets.append(round_up(start, variable.alignment))
        start = offsets[-1] + variable.size
    return offsets, start
