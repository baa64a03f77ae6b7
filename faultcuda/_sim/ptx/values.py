"""PTX's types and literals as NumPy's.

A value is a one-dimensional array with an element for each running thread, or with one element if they all agree.
No value is ever changed in place, so values can be shared freely.
"""

import re
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from faultcuda._sim.ptx.errors import InvalidPtx

NdArray: TypeAlias = Any  # an ndarray whose dtype only the PTX knows

U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
S32, S64, F32, F64 = (np.dtype(code) for code in ("i4", "i8", "f4", "f8"))

DTYPES: dict[str, np.dtype[Any]] = {
    **{
        f"{letter}{8 * size}": np.dtype(f"{code}{size}") for letter, code in ("bu", "uu", "si") for size in (1, 2, 4, 8)
    },
    **{"pred": np.dtype(bool), "f16": np.dtype("f2"), "f32": F32, "f64": F64},
    # NumPy has none of these, so they travel as bits.
    **dict.fromkeys(["bf16", "e4m3x2", "e5m2x2"], U16),
    **dict.fromkeys(["f16x2", "bf16x2", "tf32", "u16x2", "s16x2"], U32),
    **{"f32x2": U64, "b128": np.dtype("c16")},
}
INTEGERS = "b16 b32 b64 u16 u32 u64 s16 s32 s64"
FLOATS = "f16 bf16 f32 f64 f16x2 bf16x2 f32x2"
# Not an f-string: NVRTC's idiom `log = b" " * size` overwrites the shared b" " when a log is empty, and from then on
# Python 3.12 compiles a lone space in an f-string to nothing. This package may be compiled after that.
NUMBERS = INTEGERS + " " + FLOATS

_INTEGER = re.compile(r"([-+~]?)(?:(0[0-7]*)|(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|[1-9]\d{0,19}))U?")
_HEX_FLOAT = re.compile(r"(-?)0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")


def unsigned(size: int) -> np.dtype[Any]:
    """Return the unsigned type of that many bytes."""
    return DTYPES[f"b{8 * size}"]


def bits(value: NdArray) -> NdArray:
    """Return a value's bits, as unsigned integers."""
    return value.view(unsigned(value.itemsize))


def uniform(number: int, dtype: np.dtype[Any] = U64) -> NdArray:
    """Return the value that is `number`, wrapped to the type's width, in every thread."""
    return np.frombuffer((number % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little"), dtype)


def broadcast(value: NdArray, count: int) -> NdArray:
    """Return the value with an element for each of `count` threads."""
    return value if len(value) == count else value.repeat(count)


def subset(value: NdArray, which: NdArray) -> NdArray:
    """Return the value for the threads that `which`, a mask or indices, selects."""
    return value if len(value) == 1 else value[which]


def select(condition: NdArray, a: NdArray, b: NdArray) -> NdArray:
    """Return the bits of `a` where the condition holds and of `b` elsewhere, with the type of `b`."""
    chosen: NdArray = np.where(condition, bits(a), bits(b))
    return chosen.view(b.dtype)


def split(value: NdArray, part: np.dtype[Any]) -> NdArray:
    """Return a row for each part of a packed value, the lowest first."""
    return np.ascontiguousarray(value).view(part).reshape(len(value), -1).T


def join(parts: list[NdArray]) -> NdArray:
    """Return the parts packed into one value, with the first in its lowest bits."""
    table = np.empty((max(map(len, parts)), len(parts)), unsigned(parts[0].itemsize))
    for column, part in enumerate(parts):
        table[:, column] = bits(part)
    return table.view(unsigned(table.itemsize * len(parts))).ravel()


def parse_integer(text: str) -> int:
    match = _INTEGER.fullmatch(text)
    if not match:
        raise InvalidPtx(f"{text[:40]!r} is not an integer")
    number = int(match[2], 8) if match[2] else int(match[3], 0)
    return {"-": -number, "~": ~number}.get(match[1], number)


@lru_cache(maxsize=4096)
def parse_literal(text: str, ptx_type: str) -> NdArray:
    """Return a number in PTX's syntax as a uniform value of that type. Raises InvalidPtx."""
    dtype = DTYPES[ptx_type]
    if match := _HEX_FLOAT.fullmatch(text):
        value = uniform(int(match[2] or match[3], 16), F32 if match[2] else F64)
        value = -value if match[1] else value
    elif dtype.kind != "f" and "." not in text:
        return uniform(bool(parse_integer(text)) if ptx_type == "pred" else parse_integer(text), dtype)
    else:
        try:
            value = np.array([float(text)])
        except ValueError:
            raise InvalidPtx(f"{text[:40]!r} is not a number") from None
    if dtype.kind != "f" and ptx_type not in ("b32", "b64"):
        raise InvalidPtx(f"{text[:40]} is not a .{ptx_type}")
    with np.errstate(all="ignore"):
        return value.astype(f"f{dtype.itemsize}").view(dtype)
