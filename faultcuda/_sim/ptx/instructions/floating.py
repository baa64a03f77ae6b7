"""Floating-point arithmetic. The .approx instructions give the correctly rounded result."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from faultcuda._sim.ptx.instructions.table import models
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.rounding import (
    FORMATS,
    MODES,
    canonical,
    divide64,
    flush,
    fma32,
    fma64,
    narrow,
    narrow_sum,
    quantize,
    sqrt64,
    widen,
)
from faultcuda._sim.ptx.values import DTYPES, F64, FLOATS, Array, bits, join, split, uniform

Function = Callable[..., Array]

_ONE = np.ones(1)
_NEAREST: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
# On doubles that hold narrower numbers. A product is exact, and a quotient or root never lands on a tie by mistake.
_BEFORE_NARROWING: dict[str, Function] = {
    **{name: lambda *operands, mode, name=name: _NEAREST[name](*operands) for name in ("mul", "div", "rcp", "sqrt")},
    "add": narrow_sum,
    "sub": lambda a, b, mode: narrow_sum(a, -b, mode),
    "fma": lambda a, b, c, mode: narrow_sum(a * b, c, mode),
}
_DOUBLE: dict[str, Function] = {
    "add": lambda a, b, mode: fma64(a, _ONE, b, mode),
    "sub": lambda a, b, mode: fma64(b, -_ONE, a, mode),
    "mul": lambda a, b, mode: fma64(a, b, np.array([0.0 if mode == "rm" else -0.0]), mode),
    "fma": fma64,
    "div": divide64,
    "rcp": partial(divide64, _ONE),
    "sqrt": sqrt64,
}
_APPROXIMATE: dict[str, Function] = {
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "lg2": np.log2,
    "ex2": np.exp2,
}
_TESTS: dict[str, Callable[[Array, float], Array]] = {
    "finite": lambda a, smallest: np.isfinite(a),
    "infinite": lambda a, smallest: np.isinf(a),
    "number": lambda a, smallest: ~np.isnan(a),
    "notanumber": lambda a, smallest: np.isnan(a),
    "normal": lambda a, smallest: np.isfinite(a) & ((np.abs(a) >= smallest) | (a == 0)),
    "subnormal": lambda a, smallest: (np.abs(a) < smallest) & (a != 0),
}


def element_type(kind: str) -> str:
    return kind.removesuffix("x2")


def rounded(name: str, kind: str, mode: str = "rn") -> Function:
    """An IEEE 754 operation on values of an unpacked type."""
    if mode == "rn" and kind == "f32":
        native = _NEAREST.get(name)
        return (lambda *operands: canonical(native(*operands))) if native else fma32
    if kind == "f64":
        return _NEAREST[name] if mode == "rn" and name != "fma" else partial(_DOUBLE[name], mode=mode)
    exact = _BEFORE_NARROWING[name]
    return lambda *operands: narrow(exact(*(widen(each, kind) for each in operands), mode=mode), kind, mode)


def flushing(function: Function, kind: str) -> Function:
    return lambda *operands: flush(function(*(flush(each, kind) for each in operands)), kind)


def packed(function: Function, kind: str) -> Function:
    """The function for `kind`, from that for its elements."""
    if not kind.endswith("x2"):
        return function
    half = DTYPES[element_type(kind)]
    return lambda *operands: join(list(map(function, *(split(each, half) for each in operands))))


def clamping(i: Instruction, function: Function, kind: str) -> Function:
    """Apply .sat or .relu to the function's result."""
    if i.has("sat"):
        return lambda *operands: narrow(np.fmin(np.fmax(widen(function(*operands), kind), 0.0), 1.0) + 0.0, kind)
    if i.has("relu"):
        return lambda *operands: narrow(np.maximum(widen(function(*operands), kind), 0.0) + 0.0, kind)
    return function


def _finish(i: Instruction, function: Function, operands: int) -> None:
    kind = element_type(i.type)
    if len(i.types) > 1:  # mixed precision
        raise i.unmodelled()
    if i.has("ftz"):
        function = flushing(function, kind)
    i.compute(packed(clamping(i, function, kind), i.type), i.type, *[i.type] * operands)


@models("add sub mul fma mad div rcp sqrt", FLOATS)
def _arithmetic(i: Instruction) -> None:
    name = "fma" if i.name == "mad" else i.name
    mode = i.choice(*MODES, "approx", "full", default="rn")
    function = rounded(name, element_type(i.type), mode if mode in MODES else "rn")
    if mode == "approx" and i.type == "f64":
        function = _on_upper_word(function)
    elif mode == "approx" and name == "div":
        function = _fast_divide
    elif mode in MODES and "ftz" in i.modifiers and name in ("mul", "div", "fma") and i.type != "f64":
        function = _flushing_near_misses(function, _BEFORE_NARROWING[name], element_type(i.type), mode)
    _finish(i, function, {"fma": 3, "rcp": 1, "sqrt": 1}.get(name, 2))


def _flushing_near_misses(function: Function, exact: Function, kind: str, mode: str) -> Function:
    """A result that became the smallest normal number only because subnormals are coarse still counts as one."""
    smallest = FORMATS[kind].smallest_normal

    def flushed(*operands: Array) -> Array:
        result = function(*operands)
        wide = widen(result, kind)
        if not np.count_nonzero(np.abs(wide) == smallest):
            return result
        doubled = quantize(2 * exact(*(widen(each, kind) for each in operands), mode=mode), FORMATS[kind], mode)
        return narrow(np.where(np.abs(doubled) < 2 * smallest, wide * 0, wide), kind)

    return flushed


def _fast_divide(a: Array, b: Array) -> Array:
    """The reciprocal of a divisor above 2**126 is flushed to zero."""
    return canonical(np.where(np.abs(b) > 2.0**126, a * np.copysign(np.zeros_like(b), b), a / b))


def _on_upper_word(function: Function) -> Function:
    """The rough reciprocals of doubles neither read nor write the lower 32 bits."""
    upper, undefined = uniform(-1 << 32), uniform(0x7FFFFFFF << 32)

    def rough(a: Array) -> Array:
        result = function((bits(a) & upper).view(F64))
        return np.where(np.isnan(result) | np.isnan(a), undefined, bits(result) & upper).view(F64)

    return rough


@models(" ".join(_APPROXIMATE), FLOATS)
def _approximation(i: Instruction) -> None:
    i.choice("approx")
    exact, kind = _APPROXIMATE[i.name], element_type(i.type)
    if kind == "f64" and "ftz" in i.modifiers:
        exact = _on_upper_word(exact)
    _finish(i, lambda a: narrow(exact(widen(a, kind)), kind), 1)


@models("abs neg", FLOATS)
def _sign(i: Instruction) -> None:
    function, kind = np.abs if i.name == "abs" else np.negative, element_type(i.type)
    if kind == "f64":  # a NaN keeps its sign
        _finish(i, lambda a: np.where(np.isnan(a), a + 0.0, function(a)), 1)
    elif kind == "f32":
        _finish(i, lambda a: canonical(function(a)), 1)
    else:
        _finish(i, lambda a: narrow(function(widen(a, kind)), kind), 1)


@models("copysign", "f32 f64")
def _copy_sign(i: Instruction) -> None:
    _finish(i, lambda sign, magnitude: np.copysign(magnitude, sign), 2)


def extreme(name: str, kind: str, *, keeps_nan: bool = False) -> Function:
    """min or max, for which -0 is below +0."""
    choose = {"min": (np.fmin, np.minimum), "max": (np.fmax, np.maximum)}[name][keeps_nan]
    tie = np.bitwise_or if name == "min" else np.bitwise_and

    def function(a: Array, b: Array) -> Array:
        a, b = widen(a, kind), widen(b, kind)
        result = np.where(a == b, tie(bits(a), bits(b)).view(F64), choose(a, b))
        if not keeps_nan:  # the C library lets a signalling NaN through
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        return narrow(result, kind)

    return function


@models("min max", FLOATS)
def _extreme(i: Instruction) -> None:
    kind = element_type(i.type)
    of_two = extreme(i.name, "f64", keeps_nan=i.has("NaN"))
    of_magnitudes, xors_signs = i.has("abs"), i.has("xorsign")

    def function(*operands: Array) -> Array:
        wide = [widen(operand, kind) for operand in operands]
        result = reduce(of_two, map(np.abs, wide) if of_magnitudes else wide)
        if xors_signs:
            result = np.where(np.signbit(wide[0]) ^ np.signbit(wide[1]), -result, result)
        return narrow(result, kind)

    _finish(i, function, len(i.expect(3, 4)) - 1)


@models("testp", "f32 f64")
def _test(i: Instruction) -> None:
    test, smallest = _TESTS[i.choice(*_TESTS)], FORMATS[i.type].smallest_normal
    i.compute(lambda a: test(a, smallest), "pred", i.type)
