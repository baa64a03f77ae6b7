"""Logic, shifts and bit fields."""

import numpy as np

from faultcuda._sim.ptx.instructions.table import models
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.values import DTYPES, INTEGERS, S32, S64, U8, U32, U64, Array, bits, join, split, uniform

LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=U8)[:, None], axis=1)
_ONES_IN_BYTE = _BITS_OF_BYTE.sum(axis=1, dtype=U32)
_REVERSED_BYTE = np.packbits(_BITS_OF_BYTE, bitorder="little")
# The selector that each mode of prmt stands for, by the low two bits of its operand.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _count_ones(value: Array) -> Array:
    return _ONES_IN_BYTE[split(value, U8)].sum(axis=0, dtype=U32)


def _bit_length(value: Array) -> Array:
    if value.itemsize < 8:
        return np.frexp(value.astype(float))[1].astype(S32)
    low, high = split(value, U32)
    return np.where(high, _bit_length(high) + 32, _bit_length(low))


def _ones(count: Array) -> Array:
    """NumPy, like PTX, shifts every bit out when the count is the width or more."""
    return ~(uniform(-1) << count.astype(U64))


@models("and or xor", INTEGERS + " pred")
def _logic(i: Instruction) -> None:
    i.compute(LOGIC[i.name], i.type, i.type, i.type)


@models("not", INTEGERS + " pred")
def _not(i: Instruction) -> None:
    i.compute(np.invert, i.type, i.type)


@models("cnot", INTEGERS)
def _logical_not(i: Instruction) -> None:
    i.compute(lambda a: (a == 0).astype(a.dtype), i.type, i.type)


@models("lop3", "b32")
def _lookup_logic(i: Instruction) -> None:
    table = i.constant(i.expect(5).pop()) or 0

    def lookup(a: Array, b: Array, c: Array) -> Array:
        result = uniform(0, U32)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    i.compute(lookup, "b32", "b32", "b32", "b32")


@models("shl shr", INTEGERS)
def _shift(i: Instruction) -> None:
    shift, dtype = np.left_shift if i.name == "shl" else np.right_shift, DTYPES[i.type]
    count = i.constant(i.expect(3)[2])
    if count is not None and 0 <= count < 64:
        i.compute(shift, i.type, i.type, i.type)
    else:
        i.compute(lambda a, b: shift(a, np.minimum(b, 64).astype(dtype)), i.type, i.type, "u32")


@models("shf", "b32")
def _funnel_shift(i: Instruction) -> None:
    left, clamps = i.choice("l", "r") == "l", i.choice("clamp", "wrap") == "clamp"

    def funnel(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if clamps else count & 31
        return high << count | low >> 32 - count if left else low >> count | high << 32 - count

    i.compute(funnel, "b32", "b32", "b32", "u32")


@models("popc", "b32 b64")
def _population(i: Instruction) -> None:
    i.compute(_count_ones, "u32", i.type)


@models("clz", "b32 b64")
def _leading_zeros(i: Instruction) -> None:
    i.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", i.type)


@models("bfind", "u32 u64 s32 s64")
def _find_highest_bit(i: Instruction) -> None:
    as_shift = i.has("shiftamt")

    def find(a: Array) -> Array:
        length = _bit_length(bits(np.where(a < 0, ~a, a)))
        return np.where(length, 8 * a.itemsize - length, -1).astype(S32) if as_shift else length - 1

    i.compute(find, "u32", i.type)


@models("fns", "b32")
def _find_nth_set_bit(i: Instruction) -> None:
    def find(mask: Array, base: Array, offset: Array) -> Array:
        place = np.arange(32)[:, None]
        ahead = np.where(offset > 0, place >= base, np.where(offset < 0, place <= base, place == base))
        counted = (mask >> place & 1).astype(bool) & ahead
        rank = np.where(offset < 0, counted[::-1].cumsum(axis=0)[::-1], counted.cumsum(axis=0))
        found = counted & (rank == np.maximum(np.abs(offset.astype(S64)), 1))
        return np.where(found.any(axis=0), found.argmax(axis=0), -1).astype(S32)

    i.compute(find, "b32", "b32", "u32", "s32")


@models("brev", "b32 b64")
def _reverse(i: Instruction) -> None:
    i.compute(lambda a: _REVERSED_BYTE[np.ascontiguousarray(a).view(U8)].view(a.dtype).byteswap(), i.type, i.type)


@models("bfe", "u32 u64 s32 s64")
def _extract(i: Instruction) -> None:
    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = (start & 0xFF).astype(a.dtype), (length & 0xFF).astype(a.dtype)
        mask = _ones(length).astype(a.dtype)
        if a.dtype.kind == "u":
            return a >> start & mask
        return a >> start & mask | -(a >> start + length - 1 & (length > 0)) & ~mask

    i.compute(extract, i.type, i.type, "u32", "u32")


@models("bfi", "b32 b64")
def _insert(i: Instruction) -> None:
    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        start = (start & 0xFF).astype(into.dtype)
        mask = _ones(length & 0xFF).astype(into.dtype) << start
        return into & ~mask | field << start & mask

    i.compute(insert, i.type, i.type, i.type, "u32", "u32")


@models("bmsk", "b32")
def _mask(i: Instruction) -> None:
    kept = uniform(31 if i.choice("clamp", "wrap") == "wrap" else -1, U32)
    i.compute(lambda start, length: _ones(length & kept).astype(U32) << (start & kept), "b32", "u32", "u32")


@models("szext", "u32 s32")
def _extend(i: Instruction) -> None:
    wraps = i.choice("clamp", "wrap") == "wrap"

    def extend(a: Array, width: Array) -> Array:
        spare = (32 - (width & 31 if wraps else np.minimum(width, 32))).astype(a.dtype)
        return a << spare >> spare

    i.compute(extend, i.type, i.type, "u32")


@models("prmt", "b32")
def _permute(i: Instruction) -> None:
    mode = i.choice(*_PERMUTATIONS, default="")

    def permute(a: Array, b: Array, selector: Array) -> Array:
        if mode:
            selector = np.array(_PERMUTATIONS[mode], U32)[selector & 3]
        source, result = join([a, b]), []
        for place in range(4):
            nibble = selector >> 4 * place
            byte = (source >> (nibble & 7) * 8).astype(U8)
            result.append(np.where(nibble & 8, -(byte >> 7), byte))
        return join(result)

    i.compute(permute, "b32", "b32", "b32", "b32")
