"""One instruction while it is decoded: its modifiers, and its operands as functions of the registers."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.body import Statement
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.registers import Operation, Reader, Register, Registers, Writer
from faultcuda._sim.ptx.scheduler import Segment, Terminator
from faultcuda._sim.ptx.spaces import Space
from faultcuda._sim.ptx.symbols import Symbols
from faultcuda._sim.ptx.values import DTYPES, U64, NdArray, bits, parse_integer, parse_literal, uniform, unsigned

_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,]+")
_NUMERIC = frozenset("0123456789-+~.")


@cache
def split_opcode(opcode: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return an opcode's name, its types and its other modifiers."""
    name, *rest = opcode.split(".")
    return name, tuple(part for part in rest if part in DTYPES), tuple(part for part in rest if part not in DTYPES)


class Instruction:
    """A statement that is being decoded.

    Its decoder takes each modifier that it understands, and then sets `operation` or `terminator`. An instruction with
    a modifier left over is refused as unmodelled.
    """

    def __init__(self, statement: Statement, symbols: Symbols) -> None:
        self.statement = statement
        self.symbols = symbols
        self.name, self.types, modifiers = split_opcode(statement.opcode)
        self.modifiers = list(modifiers)  # those that the decoder has not taken yet
        self.operands: list[str] = _OPERAND.findall("".join(statement.operands.split()))
        self.written: list[Register] = []
        self.used: list[Register] = []  # read or written
        # An instruction sets one of these, or neither if it has no effect here.
        self.operation: Operation | None = None
        self.terminator: Terminator | None = None
        self.targets: list[Segment] | None = None  # where a terminator can lead, if not to the next instruction
        self.store_results: Callable[..., None] | None = None

    @property
    def type(self) -> str:
        """The opcode's last type, which is that of the sources."""
        if not self.types:
            raise self.unmodelled()
        return self.types[-1]

    def unmodelled(self) -> Unmodelled:
        """Return the exception that refuses this instruction."""
        return Unmodelled(f"the simulator does not model the instruction `{self.statement}`")

    def take_flag(self, modifier: str) -> bool:
        """Remove a modifier, and return whether it was present."""
        found = modifier in self.modifiers
        if found:
            self.modifiers.remove(modifier)
        return found

    def take_one_of(self, *options: str, default: str | None = None) -> str:
        """Remove and return the first modifier that is among the options.

        If there is none, return `default`. Without a default, raise Unmodelled.
        """
        for modifier in self.modifiers:
            if modifier in options:
                self.modifiers.remove(modifier)
                return modifier
        if default is None:
            raise self.unmodelled()
        return default

    def drop_modifiers(self, *names: str) -> None:
        """Remove these modifiers, with any suffix such as `::cta`."""
        self.modifiers = [modifier for modifier in self.modifiers if modifier.partition("::")[0] not in names]

    def expect_operands(self, *counts: int) -> list[str]:
        """Return the operands. Raises InvalidPtx unless their number is one of `counts`."""
        if len(self.operands) not in counts:
            raise InvalidPtx(f"expected {' or '.join(map(str, counts))} operands")
        return self.operands

    def constant(self, operand: str) -> int | None:
        """Return the operand's value if it is an integer literal, and None if it is a name."""
        return parse_integer(operand) if operand[:1] in _NUMERIC else None

    def register(self, operand: str) -> Register | None:
        """Return the register that the operand names, or None if it is something else."""
        return self.symbols.register(operand, self.statement.scope)

    def reader(self, operand: str, ptx_type: str) -> Reader:
        """Return a function that gives the operand's value: a literal, a register or a symbol's address."""
        dtype = DTYPES[ptx_type]
        if operand[:1] in _NUMERIC:
            value = parse_literal(operand, ptx_type)
            return lambda regs: value
        if operand[:1] == "!" and ptx_type == "pred":
            positive = self.reader(operand[1:], ptx_type)
            return lambda regs: ~positive(regs)
        if register := self.register(operand):
            _check_fit(operand, register, ptx_type)
            return self.read(register, dtype)
        if operand == "%is_explicit_cluster":  # the one special register that is a predicate
            return self.reader("0", ptx_type)
        name, _, offset = operand.replace("[", "+").rstrip("]").partition("+")
        if "[" in operand or dtype.kind not in "iu":
            raise InvalidPtx(f"{operand} is not a .{ptx_type}")
        base = self.symbols.value_of(name, self.statement.scope)
        shift = uniform(parse_integer(offset or "0"), dtype)
        if offset:
            return lambda regs: base(regs).astype(dtype) + shift
        return lambda regs: base(regs).astype(dtype, copy=False)

    def read(self, register: Register, dtype: np.dtype[Any]) -> Reader:
        """Return a function that gives a register's value as `dtype`, truncated if the register is wider."""
        self.symbols.note_read(register)
        self.used.append(register)
        if register.dtype.itemsize > dtype.itemsize:
            narrow = unsigned(dtype.itemsize)
            return lambda regs: bits(regs[register]).astype(narrow).view(dtype)

        def read(regs: Registers) -> NdArray:
            value = regs[register]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _destination(self, operand: str, ptx_type: str) -> Register:
        register = Register(ptx_type) if operand == "_" else self.register(operand)
        if not register:
            raise InvalidPtx(f"{operand} is not a declared register")
        _check_fit(operand, register, ptx_type)
        self.written.append(register)
        self.used.append(register)
        return register

    def writer(self, operand: str, ptx_type: str) -> Writer:
        """Return a function that stores a value in the operand, extended if the register is wider than the type."""
        register, dtype = self._destination(operand, ptx_type), DTYPES[ptx_type]
        wide = unsigned(register.dtype.itemsize)
        if wide.itemsize == dtype.itemsize:
            return lambda regs, value: regs.__setitem__(register, value)
        source = dtype if dtype.kind == "i" else unsigned(dtype.itemsize)
        return lambda regs, value: regs.__setitem__(register, value.view(source).astype(wide))

    def elements(self, operand: str, count: int | None = None) -> list[str]:
        """Return the parts of `{a, b}` or `(a, b)`. Any other operand has one part, which is itself."""
        parts = [part for part in operand[1:-1].split(",") if part] if operand[0] in "{(" else [operand]
        if count not in (None, len(parts)):
            raise InvalidPtx(f"expected {count} elements in {operand}")
        return parts

    def split_address(self, operand: str) -> tuple[str, int]:
        """Return the base and the offset of `[base+offset]`."""
        if operand[0] != "[" or operand[-1] != "]" or len(operand) < 3:
            raise InvalidPtx(f"{operand} is not an address")
        base, plus, offset = operand[1:-1].partition("+")
        if not plus and "-" in base:
            base, _, offset = base.partition("-")
            return base, -parse_integer(offset)
        return base, parse_integer(offset) if plus else 0

    def base_and_displacement(self, operand: str, space: Space) -> tuple[Reader, int]:
        """Return the parts of a `[base+offset]` operand as an `Access` takes them, which adds them up itself."""
        base, offset = self.split_address(operand)
        register = self.register(base)
        if register and register.dtype.itemsize == 4:
            short, step = self.reader(base, "u32"), parse_literal(str(offset), "u32")
            if space in (Space.SHARED, Space.LOCAL):
                return short, offset
            return lambda regs: (short(regs) + step).astype(U64), 0
        if space == Space.GENERIC and not register:
            offset += self.symbols.window_of(base, self.statement.scope)
        return self.reader(base, "u64"), offset

    def address(self, operand: str, space: Space) -> Reader:
        """Return a function that gives the 64-bit address of a `[base+offset]` operand."""
        read, offset = self.base_and_displacement(operand, space)

        def address(regs: Registers) -> NdArray:
            base = read(regs)
            return (base + uniform(offset, base.dtype) if offset else base).astype(U64, copy=False)

        return address

    def compute(self, function: Callable[..., NdArray], result: str, *sources: str) -> None:
        """Set the operation to `first operand = function(the others)`. `result` and `sources` are their PTX types."""
        target, *operands = self.expect_operands(1 + len(sources))
        readers = [self.reader(operand, ptx_type) for operand, ptx_type in zip(operands, sources, strict=True)]
        register = self._destination(target, result)
        if register.dtype.itemsize == DTYPES[result].itemsize and len(readers) <= 3:
            self.operation = _assignment(register, function, *readers)
        else:
            write = self.writer(target, result)
            self.operation = lambda regs: write(regs, function(*[read(regs) for read in readers]))


def _assignment(
    target: Register, function: Callable[..., NdArray], a: Reader, b: Reader | None = None, c: Reader | None = None
) -> Operation:
    """Return the operation `target = function(a, b, c)`.

    Most of a kernel's time goes here, so each number of operands has its own code.
    """

    def unary(regs: Registers) -> None:
        regs[target] = function(a(regs))

    if b is None:
        return unary

    def binary(regs: Registers) -> None:
        regs[target] = function(a(regs), b(regs))

    if c is None:
        return binary

    def ternary(regs: Registers) -> None:
        regs[target] = function(a(regs), b(regs), c(regs))

    return ternary


def _check_fit(operand: str, register: Register, ptx_type: str) -> None:
    size, needed = register.dtype.itemsize, DTYPES[ptx_type].itemsize
    if size < needed or (size == 16) != (needed == 16) or (register.dtype.kind == "b") != (ptx_type == "pred"):
        raise InvalidPtx(f"{operand} cannot hold a .{ptx_type}")
