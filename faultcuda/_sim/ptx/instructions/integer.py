"""Integer arithmetic."""

from collections.abc import Callable
from functools import partial

import numpy as np

from faultcuda._sim.ptx.instructions.table import models
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Registers
from faultcuda._sim.ptx.values import DTYPES, INTEGERS, S32, S64, U32, Array, bits, join, split, uniform

_BINARY = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}


def _twice_as_wide(kind: str) -> str:
    return f"{kind[0]}{2 * int(kind[1:])}"


def _saturate(wide: Array) -> Array:
    return wide.clip(-(2**31), 2**31 - 1).astype(S32)


def _high_half(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")
        return (wide >> 8 * a.itemsize).astype(a.dtype)
    x, y = bits(a), bits(b)
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 0xFFFFFFFF) >> 32)
    return high if a.dtype.kind == "u" else high.view(S64) - (a >> 63 & b) - (b >> 63 & a)


@models("add sub min max", INTEGERS + " u16x2 s16x2")
def _binary(i: Instruction) -> None:
    function: Callable[..., Array] = _BINARY[i.name]
    plain, kind = function, i.type
    if i.has("cc"):
        _with_carry(i)
        return
    if kind == "s32" and i.has("sat"):
        function = lambda a, b: _saturate(plain(a, b, dtype=S64))  # noqa: E731
    if i.has("relu"):
        function = lambda a, b: np.maximum(plain(a, b), 0)  # noqa: E731
    if kind.endswith("x2"):
        half = DTYPES[kind[:3]]
        i.compute(lambda a, b: join(list(function(split(a, half), split(b, half)))), kind, kind, kind)
    else:
        i.compute(function, kind, kind, kind)


def _product(i: Instruction) -> tuple[Callable[[Array, Array], Array], str]:
    """The part of the product that the instruction asks for, and its type."""
    part = i.choice("lo", "hi", "wide")
    if i.name.endswith("24"):
        dtype, shift = DTYPES[i.type], 16 if part == "hi" else 0
        return lambda a, b: (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=S64) >> shift).astype(dtype), i.type
    if part != "wide":
        return np.multiply if part == "lo" else _high_half, i.type
    if DTYPES[i.type].itemsize == 8:
        raise i.unmodelled()
    return partial(np.multiply, dtype=DTYPES[_twice_as_wide(i.type)]), _twice_as_wide(i.type)


@models("mul mul24", INTEGERS)
def _multiply(i: Instruction) -> None:
    product, result = _product(i)
    i.compute(product, result, i.type, i.type)


@models("mad mad24", INTEGERS)
def _multiply_add(i: Instruction) -> None:
    if i.has("cc"):
        _with_carry(i)
        return
    product, result = _product(i)
    if result == "s32" and i.has("sat"):
        i.compute(lambda a, b, c: _saturate(product(a, b).astype(S64) + c), result, i.type, i.type, result)
    else:
        i.compute(lambda a, b, c: product(a, b) + c, result, i.type, i.type, result)


@models("addc subc madc", INTEGERS)
def _with_carry(i: Instruction) -> None:
    takes_carry = i.name.endswith("c")
    gives_carry = i.has("cc") or not takes_carry
    product = _product(i)[0] if i.name.startswith("mad") else None
    subtracts = i.name.startswith("sub")
    target, *sources = i.expect(4 if product else 3)
    readers, write = [i.reader(source, i.type) for source in sources], i.writer(target, i.type)
    flag, initial = i.symbols.carry, uniform(subtracts, DTYPES["pred"])
    flag.outlives_segment = True

    def operation(r: Registers) -> None:
        *first, b = (read(r) for read in readers)
        a, b = bits(product(*first) if product else first[0]), bits(b)
        partial_sum = a + (~b if subtracts else b)  # so the flag is set by no borrow, which 128-bit division relies on
        result = partial_sum + (r[flag] if takes_carry else initial)
        if gives_carry:
            r[flag] = (partial_sum < a) | (result < partial_sum)
        write(r, result)

    i.operation = operation


def _quotient(a: Array, b: Array) -> Array:
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


@models("div rem", INTEGERS)
def _divide(i: Instruction) -> None:
    function = _quotient if i.name == "div" else np.fmod
    all_ones = uniform(-1, DTYPES[i.type])

    def divide(a: Array, b: Array) -> Array:
        result = function(a, b)
        return result if np.count_nonzero(b) == len(b) else np.where(b == 0, all_ones, result)

    i.compute(divide, i.type, i.type, i.type)


@models("abs neg", INTEGERS)
def _sign(i: Instruction) -> None:
    i.compute(np.abs if i.name == "abs" else np.negative, i.type, i.type)


@models("sad", INTEGERS)
def _sum_of_absolute_differences(i: Instruction) -> None:
    i.compute(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, i.type, i.type, i.type, i.type)


def _parts(value: Array, kind: str, count: int) -> Array:
    return split(value, DTYPES[f"{kind[0]}{32 // count}"]).astype(S64)


@models("dp4a dp2a", "u32 s32")
def _dot_product(i: Instruction) -> None:
    count = int(i.name[2])
    start = 2 if count == 2 and i.choice("lo", "hi") == "hi" else 0
    first, second = i.types[0], i.type

    def dot(a: Array, b: Array, c: Array) -> Array:
        return (_parts(a, first, count) * _parts(b, second, 4)[start : start + count]).sum(axis=0).astype(U32) + c

    i.compute(dot, "u32", "u32", "u32", "u32")


_VIDEO: dict[str, Callable[[Array, Array], Array]] = {
    **{f"v{name}": function for name, function in _BINARY.items()},
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
}


@models(" ".join(f"{name}{count}" for name in _VIDEO for count in (2, 4)), "u32 s32")
def _video(i: Instruction) -> None:
    if len(i.types) != 3 or "." in "".join(i.operands):  # selectors of bytes
        raise i.unmodelled()
    function, count = _VIDEO[i.name[:-1]], int(i.name[-1])
    part = DTYPES[f"{i.types[0][0]}{32 // count}"]
    saturates, accumulates = i.has("sat"), i.has("add")

    def each_part(a: Array, b: Array, c: Array) -> Array:
        result = function(_parts(a, i.types[1], count), _parts(b, i.types[2], count))
        if saturates:
            result = result.clip(np.iinfo(part).min, np.iinfo(part).max)
        return result.sum(axis=0).astype(U32) + c if accumulates else join(list(result.astype(part)))

    i.compute(each_part, "u32", "u32", "u32", "u32")
