"""Floating-point arithmetic. The .approx instructions give the correctly rounded result."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from faultcuda._sim.ptx.instructions.table import decodes
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.rounding import (
    FLOAT_FORMATS,
    ROUNDING_MODES,
    canonical_nans,
    divide64,
    flush_subnormals,
    fma64,
    fma_to_nearest,
    narrow,
    narrow_sum,
    quantize,
    sqrt64,
    widen,
)
from faultcuda._sim.ptx.values import DTYPES, F64, FLOATS, NdArray, bits, join, split, uniform

Elementwise = Callable[..., NdArray]

_ONE = np.ones(1)
_NEAREST: dict[str, Elementwise] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
# On doubles that hold narrower numbers. A product is exact, and a quotient or root never lands on a tie by mistake.
_BEFORE_NARROWING: dict[str, Elementwise] = {
    **{name: lambda *operands, mode, name=name: _NEAREST[name](*operands) for name in ("mul", "div", "rcp", "sqrt")},
    "add": narrow_sum,
    "sub": lambda a, b, mode: narrow_sum(a, -b, mode),
    "fma": lambda a, b, c, mode: narrow_sum(a * b, c, mode),
}
_DOUBLE: dict[str, Elementwise] = {
    "add": lambda a, b, mode: fma64(a, _ONE, b, mode),
    "sub": lambda a, b, mode: fma64(b, -_ONE, a, mode),
    "mul": lambda a, b, mode: fma64(a, b, np.array([0.0 if mode == "rm" else -0.0]), mode),
    "fma": fma64,
    "div": divide64,
    "rcp": partial(divide64, _ONE),
    "sqrt": sqrt64,
}
_APPROXIMATE: dict[str, Elementwise] = {
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "lg2": np.log2,
    "ex2": np.exp2,
}
_TESTS: dict[str, Callable[[NdArray, float], NdArray]] = {
    "finite": lambda a, smallest: np.isfinite(a),
    "infinite": lambda a, smallest: np.isinf(a),
    "number": lambda a, smallest: ~np.isnan(a),
    "notanumber": lambda a, smallest: np.isnan(a),
    "normal": lambda a, smallest: np.isfinite(a) & ((np.abs(a) >= smallest) | (a == 0)),
    "subnormal": lambda a, smallest: (np.abs(a) < smallest) & (a != 0),
}


def element_type(ptx_type: str) -> str:
    """Return the type of one element of a packed type, such as f16 for f16x2. Any other type is returned as it is."""
    return ptx_type.removesuffix("x2")


def ieee_operation(name: str, ptx_type: str, mode: str = "rn") -> Elementwise:
    """Return the IEEE 754 operation of that name, for values of an unpacked type."""
    if mode == "rn" and name == "fma" and ptx_type in ("f32", "f64"):
        return fma_to_nearest
    if mode == "rn" and ptx_type == "f32":
        native = _NEAREST[name]
        return lambda *operands: canonical_nans(native(*operands))
    if ptx_type == "f64":
        return _NEAREST[name] if mode == "rn" else partial(_DOUBLE[name], mode=mode)
    exact = _BEFORE_NARROWING[name]
    return lambda *operands: narrow(exact(*(widen(each, ptx_type) for each in operands), mode=mode), ptx_type, mode)


def with_flush_to_zero(function: Elementwise, ptx_type: str) -> Elementwise:
    """Return the function with subnormal operands and results flushed to zero, as .ftz asks."""
    return lambda *operands: flush_subnormals(
        function(*(flush_subnormals(each, ptx_type) for each in operands)), ptx_type
    )


def for_packed_type(function: Elementwise, ptx_type: str) -> Elementwise:
    """Return the function applied to each element, if the type is packed."""
    if not ptx_type.endswith("x2"):
        return function
    half = DTYPES[element_type(ptx_type)]
    return lambda *operands: join(list(map(function, *(split(each, half) for each in operands))))


def with_clamp(inst: Instruction, function: Elementwise, ptx_type: str) -> Elementwise:
    """Take any .sat or .relu, and return the function with its result clamped accordingly."""
    if inst.take_flag("sat"):
        return lambda *operands: narrow(
            np.fmin(np.fmax(widen(function(*operands), ptx_type), 0.0), 1.0) + 0.0, ptx_type
        )
    if inst.take_flag("relu"):
        return lambda *operands: narrow(np.maximum(widen(function(*operands), ptx_type), 0.0) + 0.0, ptx_type)
    return function


def _set_operation(inst: Instruction, function: Elementwise, operands: int) -> None:
    """Make the instruction compute a function of elements, with any .ftz, clamp and packing applied."""
    ptx_type = element_type(inst.type)
    if len(inst.types) > 1:  # mixed precision
        raise inst.unmodelled()
    if inst.take_flag("ftz"):
        function = with_flush_to_zero(function, ptx_type)
    inst.compute(for_packed_type(with_clamp(inst, function, ptx_type), inst.type), inst.type, *[inst.type] * operands)


@decodes("add sub mul fma mad div rcp sqrt", FLOATS)
def _arithmetic(inst: Instruction) -> None:
    name = "fma" if inst.name == "mad" else inst.name
    mode = inst.take_one_of(*ROUNDING_MODES, "approx", "full", default="rn")
    function = ieee_operation(name, element_type(inst.type), mode if mode in ROUNDING_MODES else "rn")
    if mode == "approx" and inst.type == "f64":
        function = _with_upper_word_only(function)
    elif mode == "approx" and name == "div":
        function = _fast_divide
    elif mode in ROUNDING_MODES and "ftz" in inst.modifiers and name in ("mul", "div", "fma") and inst.type != "f64":
        function = _with_flush_before_rounding(function, _BEFORE_NARROWING[name], element_type(inst.type), mode)
    _set_operation(inst, function, {"fma": 3, "rcp": 1, "sqrt": 1}.get(name, 2))


def _with_flush_before_rounding(function: Elementwise, exact: Elementwise, ptx_type: str, mode: str) -> Elementwise:
    """Return the function with results flushed that became normal only by rounding to a subnormal's precision."""
    smallest = FLOAT_FORMATS[ptx_type].smallest_normal

    def flushed(*operands: NdArray) -> NdArray:
        result = function(*operands)
        wide = widen(result, ptx_type)
        if not np.count_nonzero(np.abs(wide) == smallest):
            return result
        doubled = quantize(
            2 * exact(*(widen(each, ptx_type) for each in operands), mode=mode), FLOAT_FORMATS[ptx_type], mode
        )
        return narrow(np.where(np.abs(doubled) < 2 * smallest, wide * 0, wide), ptx_type)

    return flushed


def _fast_divide(a: NdArray, b: NdArray) -> NdArray:
    """Divide as div.approx does: the reciprocal of a divisor above 2**126 is flushed to zero."""
    return canonical_nans(np.where(np.abs(b) > 2.0**126, a * np.copysign(np.zeros_like(b), b), a / b))


def _with_upper_word_only(function: Elementwise) -> Elementwise:
    """Return the function as a GPU approximates it for doubles, neither reading nor writing the lower 32 bits."""
    upper, undefined = uniform(-1 << 32), uniform(0x7FFFFFFF << 32)

    def rough(a: NdArray) -> NdArray:
        result = function((bits(a) & upper).view(F64))
        return np.where(np.isnan(result) | np.isnan(a), undefined, bits(result) & upper).view(F64)

    return rough


@decodes(" ".join(_APPROXIMATE), FLOATS)
def _approximation(inst: Instruction) -> None:
    inst.take_one_of("approx")
    exact, ptx_type = _APPROXIMATE[inst.name], element_type(inst.type)
    if ptx_type == "f64" and "ftz" in inst.modifiers:
        exact = _with_upper_word_only(exact)
    _set_operation(inst, lambda a: narrow(exact(widen(a, ptx_type)), ptx_type), 1)


@decodes("abs neg", FLOATS)
def _sign(inst: Instruction) -> None:
    function, ptx_type = np.abs if inst.name == "abs" else np.negative, element_type(inst.type)
    if ptx_type == "f64":  # a NaN keeps its sign
        _set_operation(inst, lambda a: np.where(np.isnan(a), a + 0.0, function(a)), 1)
    elif ptx_type == "f32":
        _set_operation(inst, lambda a: canonical_nans(function(a)), 1)
    else:
        _set_operation(inst, lambda a: narrow(function(widen(a, ptx_type)), ptx_type), 1)


@decodes("copysign", "f32 f64")
def _copy_sign(inst: Instruction) -> None:
    _set_operation(inst, lambda sign, magnitude: np.copysign(magnitude, sign), 2)


def min_or_max(name: str, ptx_type: str, *, keeps_nan: bool = False) -> Elementwise:
    """Return the function for min or max, in which -0 is below +0."""
    choose = {"min": (np.fmin, np.minimum), "max": (np.fmax, np.maximum)}[name][keeps_nan]
    tie = np.bitwise_or if name == "min" else np.bitwise_and

    def function(a: NdArray, b: NdArray) -> NdArray:
        a, b = widen(a, ptx_type), widen(b, ptx_type)
        result = np.where(a == b, tie(bits(a), bits(b)).view(F64), choose(a, b))
        if not keeps_nan:  # the C library lets a signalling NaN through
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        return narrow(result, ptx_type)

    return function


@decodes("min max", FLOATS)
def _extreme(inst: Instruction) -> None:
    ptx_type = element_type(inst.type)
    of_two = min_or_max(inst.name, "f64", keeps_nan=inst.take_flag("NaN"))
    of_magnitudes, xors_signs = inst.take_flag("abs"), inst.take_flag("xorsign")

    def function(*operands: NdArray) -> NdArray:
        wide = [widen(operand, ptx_type) for operand in operands]
        result = reduce(of_two, map(np.abs, wide) if of_magnitudes else wide)
        if xors_signs:
            result = np.where(np.signbit(wide[0]) ^ np.signbit(wide[1]), -result, result)
        return narrow(result, ptx_type)

    _set_operation(inst, function, len(inst.expect_operands(3, 4)) - 1)


@decodes("testp", "f32 f64")
def _test(inst: Instruction) -> None:
    test, smallest = _TESTS[inst.take_one_of(*_TESTS)], FLOAT_FORMATS[inst.type].smallest_normal
    inst.compute(lambda a: test(a, smallest), "pred", inst.type)
