"""Exact floating-point arithmetic in every rounding mode, from NumPy's round-to-nearest doubles.

A narrow result is computed as a double that is rounded to odd, which can be rounded again without harm. A double result
is computed to nearest, along with the sign of its error, and then moved if the mode asks for it.

A mode is PTX's modifier: rn is to nearest, rz toward zero, rm toward minus infinity and rp toward plus infinity.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from faultcuda._sim.ptx import loops
from faultcuda._sim.ptx.values import DTYPES, F32, F64, S64, U16, U32, NdArray, bits, select, uniform

ROUNDING_MODES = ("rn", "rz", "rm", "rp")
ROUND_TO_INTEGER: dict[str, Callable[[NdArray], NdArray]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}


class FloatFormat(NamedTuple):
    precision: int
    smallest_normal: float
    largest: float


FLOAT_FORMATS = {
    "e4m3": FloatFormat(4, 2.0**-6, 448.0),
    "e5m2": FloatFormat(3, 2.0**-14, 57344.0),
    "f16": FloatFormat(11, 2.0**-14, 65504.0),
    "bf16": FloatFormat(8, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    "tf32": FloatFormat(11, 2.0**-126, (2 - 2.0**-10) * 2.0**127),
    "f32": FloatFormat(24, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "f64": FloatFormat(53, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
}
_NANS = {2: uniform(0x7FFF, U16), 4: uniform(0x7FFFFFFF, U32)}


def widen(value: NdArray, ptx_type: str) -> NdArray:
    """Return a value of a floating-point type as doubles."""
    if ptx_type == "bf16":
        value = (value.astype(U32) << 16).view(F32)
    return value.astype(F64, copy=False)


def narrow(value: NdArray, ptx_type: str, mode: str = "rn") -> NdArray:
    """Return doubles rounded to a floating-point type."""
    if ptx_type == "f64":
        return value
    if mode != "rn" or ptx_type in ("bf16", "tf32"):
        value = quantize(value, FLOAT_FORMATS[ptx_type], mode)
    if ptx_type == "bf16":
        return (bits(canonical_nans(value.astype(F32))) >> 16).astype(U16)
    if ptx_type == "tf32":
        return bits(canonical_nans(value.astype(F32))) >> 13 << 13
    return canonical_nans(value.astype(DTYPES[ptx_type]))


def canonical_nans(value: NdArray) -> NdArray:
    """Replace each NaN with the only one that a GPU's half and float arithmetic gives. Doubles keep theirs."""
    undefined = np.isnan(value)
    if np.count_nonzero(undefined) and value.itemsize < 8:
        return select(undefined, _NANS[value.itemsize], value)
    return value


def quantize(value: NdArray, target: FloatFormat, mode: str) -> NdArray:
    """Return doubles rounded to the precision and range of `target`, still as doubles."""
    exponent = np.frexp(np.maximum(np.abs(value), target.smallest_normal))[1] - target.precision
    rounded = np.ldexp(ROUND_TO_INTEGER[mode](np.ldexp(value, -exponent)), exponent)
    inward = {"rz": True, "rm": value > 0, "rp": value < 0}.get(mode, False) & np.isfinite(value)
    beyond = np.copysign(np.where(inward, target.largest, np.inf), value)
    return np.where(np.abs(rounded) > target.largest, beyond, rounded)


def flush_subnormals(value: NdArray, ptx_type: str) -> NdArray:
    """Replace each subnormal number with a zero of the same sign."""
    pattern = bits(value)
    sign = uniform(1 << 8 * value.itemsize - 1, pattern.dtype)
    tiny = (pattern & ~sign) < uniform(1 << FLOAT_FORMATS[ptx_type].precision - 1, pattern.dtype)
    return np.where(tiny, pattern & sign, pattern).view(value.dtype)


def two_sum(a: NdArray, b: NdArray) -> tuple[NdArray, NdArray]:
    """Return the sum rounded to nearest, and its exact error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def round_to_odd(nearest: NdArray, error: NdArray) -> NdArray:
    """Return the double that is rounded to odd, given the nearest one and the sign of (exact - nearest)."""
    pattern = nearest.view(S64)
    inexact = np.abs(error) > 0  # the error of an infinite sum is NaN
    overshot = inexact & ((error < 0) != (nearest < 0))
    return ((pattern - overshot) | inexact).view(F64)


def round_directed(nearest: NdArray, error: NdArray, mode: str) -> NdArray:
    """Return the double that is rounded in `mode`, given the nearest one and the sign of (exact - nearest)."""
    if mode == "rn":
        return nearest
    wrong = {"rm": error < 0, "rp": error > 0, "rz": np.sign(error) * np.sign(nearest) < 0}[mode]
    return np.where(wrong, np.nextafter(nearest, {"rm": -np.inf, "rp": np.inf, "rz": 0.0}[mode]), nearest)


def narrow_sum(a: NdArray, b: NdArray, mode: str) -> NdArray:
    """Return the sum of two doubles, rounded so that narrowing it in `mode` gives the exact result."""
    if mode == "rm":  # the one mode in which x - x is -0
        return -round_to_odd(*two_sum(-a, -b))
    return round_to_odd(*two_sum(a, b))


def fma_to_nearest(a: NdArray, b: NdArray, c: NdArray) -> NdArray:
    """Return a * b + c for floats or doubles, rounded to nearest."""
    result = np.empty(max(len(a), len(b), len(c)), a.dtype)
    if loops.multiply_add(result, a, b, c):
        return result
    return fma32(a, b, c) if a.itemsize == 4 else fma64(a, b, c)


def fma32(a: NdArray, b: NdArray, c: NdArray) -> NdArray:
    """Return a * b + c for floats, rounded to nearest.

    Rounding through a double is wrong only where the double falls halfway between two floats.
    """
    product = np.multiply(a, b, dtype=F64)
    total = product + c
    result = total.astype(F32)
    if np.count_nonzero((result != total) & (total.view(S64) << 36 == 0)):
        result = narrow_sum(product, c.astype(F64), "rn").astype(F32)
    return canonical_nans(result)


def _two_product(a: NdArray, b: NdArray) -> tuple[NdArray, NdArray]:
    """Return the product rounded to nearest, and its error, barring overflow and underflow. This is Dekker's method."""
    product, scaled_a, scaled_b = a * b, a * 134217729.0, b * 134217729.0
    a_high, b_high = scaled_a - (scaled_a - a), scaled_b - (scaled_b - b)
    a_low, b_low = a - a_high, b - b_high
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def fma64(a: NdArray, b: NdArray, c: NdArray, mode: str = "rn") -> NdArray:
    """Return a * b + c for doubles, by Boldo and Melquiond's emulation through rounding to odd.

    Threads at the ends of the range use Python's integers.
    """
    if mode == "rm":  # which also gives zeros their sign
        result = fma64(-a, b, -c, "rp")
        return np.where(np.isnan(result), fma64(a, b, c), -result)
    product, product_error = _two_product(a, b)
    head, tail = two_sum(c, product)
    rest = round_to_odd(*two_sum(tail, product_error))
    result = head + rest if mode == "rn" else round_directed(*two_sum(head, rest), mode)
    unusual = ~(np.isfinite(result) & (np.abs(product) > 2.0**-900))
    if not np.count_nonzero(unusual):
        return result
    a, b, c = np.broadcast_arrays(a, b, c)
    finite = np.isfinite(a) & np.isfinite(b)
    result = np.where(unusual, np.where((finite & np.isinf(c)) | np.isnan(c), c + c, product + c), result)
    for index in np.flatnonzero(unusual & finite & np.isfinite(c) & (a != 0) & (b != 0)):
        result[index] = _exact_fma(a.item(index), b.item(index), c.item(index), mode)
    return result


def _exact_fma(a: float, b: float, c: float, mode: str) -> float:
    (an, ad), (bn, bd), (cn, cd) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    numerator, denominator = an * bn * cd + cn * ad * bd, ad * bd * cd
    try:
        nearest = numerator / denominator  # Python rounds this correctly
        top, bottom = nearest.as_integer_ratio()
        excess = numerator * bottom - top * denominator
    except OverflowError:
        nearest, excess = (math.inf if numerator > 0 else -math.inf), -numerator
    return float(round_directed(np.array([nearest]), np.array([(excess > 0) - (excess < 0)]), mode)[0])


def _residue(target: NdArray, a: NdArray, b: NdArray) -> NdArray:
    """Return a number with the sign of target - a * b, where the two are near each other and near 1."""
    product, error = _two_product(a, b)
    return np.where(np.isinf(product), -product, (target - product) - error)


def divide64(a: NdArray, b: NdArray, mode: str) -> NdArray:
    quotient = a / b
    (top, top_exponent), (bottom, bottom_exponent) = np.frexp(a), np.frexp(b)
    error = _residue(top, np.ldexp(quotient, bottom_exponent - top_exponent), bottom) * np.sign(bottom)
    return round_directed(quotient, np.where(np.isfinite(a) & np.isfinite(b) & (b != 0), error, 0.0), mode)


def sqrt64(a: NdArray, mode: str) -> NdArray:
    root, half = np.sqrt(a), np.frexp(a)[1] // 2
    scaled = np.ldexp(root, -half)
    return round_directed(root, np.where(np.isfinite(a), _residue(np.ldexp(a, -2 * half), scaled, scaled), 0.0), mode)
