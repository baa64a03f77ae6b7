"""cvt: conversions between types."""

import numpy as np

from faultcuda._sim.ptx.instructions.floating import Function, clamping, element_type
from faultcuda._sim.ptx.instructions.table import models
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.rounding import (
    FORMATS,
    MODES,
    TO_INTEGER,
    canonical,
    flush,
    narrow,
    quantize,
    redirect,
    to_odd,
    two_sum,
    widen,
)
from faultcuda._sim.ptx.values import DTYPES, F32, F64, U8, U16, U32, Array, bits, join, select, split, uniform

_TO_WHOLE = tuple(f"{mode}i" for mode in MODES)
_EIGHT_BIT = ("e4m3", "e5m2")


@models("cvt")
def _convert(i: Instruction) -> None:
    if i.has("pack"):
        _pack(i)
        return
    if len(i.types) != 2 or {"pred", "b128", "f32x2", "u16x2", "s16x2"}.intersection(i.types) or i.type == "tf32":
        raise i.unmodelled()
    result, source = i.types
    to, of = element_type(result), element_type(source)
    if of in FORMATS:
        function = _from_float(i, to, of)
    else:
        function = _integer_to_float(i, to) if to in FORMATS else _between_integers(i, to, of)
    if source != of:
        half = U8 if of in _EIGHT_BIT else DTYPES[of]
        i.compute(lambda a: join([function(part) for part in split(a, half)]), result, source)
    elif result != to:
        i.compute(lambda high, low: join([function(low), function(high)]), result, source, source)
    else:
        i.compute(function, result, source)


def _between_integers(i: Instruction, to: str, of: str) -> Function:
    dtype = DTYPES[to]
    if not i.has("sat"):
        return lambda a: a.astype(dtype)
    wanted, given = np.iinfo(dtype), np.iinfo(DTYPES[of])
    low, high = uniform(max(wanted.min, given.min), DTYPES[of]), uniform(min(wanted.max, given.max), DTYPES[of])
    return lambda a: np.minimum(np.maximum(a, low), high).astype(dtype)


def _integer_to_float(i: Instruction, to: str) -> Function:
    mode = i.choice(*MODES)
    i.has("ftz")
    if to in _EIGHT_BIT:
        raise i.unmodelled()

    def convert(a: Array) -> Array:
        if a.itemsize < 8:
            return narrow(a.astype(F64), to, mode)
        nearest, error = two_sum((a >> 32).astype(F64) * 2.0**32, a.astype(U32).astype(F64))
        return redirect(nearest, error, mode) if to == "f64" else narrow(to_odd(nearest, error), to, mode)

    return clamping(i, convert, to)


def _from_float(i: Instruction, to: str, of: str) -> Function:
    flushes = i.has("ftz")
    whole = TO_INTEGER.get(i.choice(*_TO_WHOLE, default="")[:2])

    def read(a: Array) -> Array:
        if of in _EIGHT_BIT:
            return _eight_bit_values(of)[a]
        wide = widen(canonical(flush(a, of)) if flushes and of == "f32" else a, of)
        return whole(wide) if whole else wide

    if to not in FORMATS:
        i.has("sat")  # it always does
        return lambda a: _saturating_integer(read(a), to, of)
    mode, largest = i.choice(*MODES, "rna", default="rn"), FORMATS[to].largest if i.has("satfinite") else None
    rectifies = i.has("relu")
    keeps_nans = "f64" in (to, of) or mode == "rna" or (to, of) == ("f32", "bf16")

    def convert(a: Array) -> Array:
        wide = read(a) if largest is None else read(a).clip(-largest, largest)
        wide = np.maximum(wide, 0.0) + 0.0 if rectifies else wide
        if to in _EIGHT_BIT:
            return _to_eight_bit(wide, to)
        result = flush(narrow(wide, to, mode), to) if flushes and to == "f32" else narrow(wide, to, mode)
        if keeps_nans and np.count_nonzero(undefined := np.isnan(wide)):
            return select(undefined, _same_nan(a, wide, to, of), result)
        return result

    return convert if to in _EIGHT_BIT else clamping(i, convert, to)


def _same_nan(given: Array, wide: Array, to: str, of: str) -> Array:
    """The bits of a NaN that keeps its sign and as much of its payload as fits."""
    if "f64" not in (to, of):
        return given.astype(U32) << 16 if of == "bf16" else bits(given) >> 13 << 13
    quiet = (bits(wide) | uniform(1 << 51)).view(F64)
    return (bits(quiet.astype(F32)) >> 16).astype(U16) if to == "bf16" else bits(quiet.astype(DTYPES[to]))


def _saturating_integer(whole: Array, to: str, of: str) -> Array:
    dtype = DTYPES[to]
    limits = np.iinfo(dtype)
    result = np.maximum(whole, float(limits.min)).astype(dtype)
    result[whole >= float(limits.max)] = limits.max
    undefined = 1 << limits.bits - 1 if of == "f64" or limits.bits == 64 else 0
    result[np.isnan(whole)] = uniform(undefined, dtype)
    return result


def _eight_bit_values(kind: str) -> Array:
    """What each of the 256 codes stands for."""
    code = np.arange(256)
    if kind == "e5m2":  # the upper byte of a half
        return (code << 8).astype("u2").view("f2").astype(F64)
    values = ((code & 0x80) << 8 | (code & 0x7F) << 7).astype("u2").view("f2").astype(F64) * 256
    return np.where(code & 0x7F == 0x7F, np.nan, values)


def _to_eight_bit(wide: Array, kind: str) -> Array:
    values = _eight_bit_values(kind)[:0x7F]
    code = values[np.isfinite(values)].searchsorted(np.abs(quantize(wide, FORMATS[kind], "rn")))
    return np.where(np.isnan(wide), 0x7F, code | np.signbit(wide) * 0x80).astype(U8)


def _pack(i: Instruction) -> None:
    if not i.types or i.types[0] not in ("u8", "s8", "u16", "s16"):
        raise i.unmodelled()
    saturate = _between_integers(i, i.types[0], "s32")

    def pack(high: Array, low: Array, rest: Array = None) -> Array:
        pair = join([saturate(low), saturate(high)])
        return pair if rest is None else bits(rest) << 16 | pair

    i.compute(pack, "u32", *["s32"] * (2 if "16" in i.types[0] else 3))
