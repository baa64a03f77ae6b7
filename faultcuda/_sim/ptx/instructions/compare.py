"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from faultcuda._sim.ptx.instructions.bitwise import LOGIC
from faultcuda._sim.ptx.instructions.floating import element_type
from faultcuda._sim.ptx.instructions.table import models
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Registers
from faultcuda._sim.ptx.rounding import FORMATS, flush, narrow, widen
from faultcuda._sim.ptx.values import DTYPES, INTEGERS, NUMBERS, Array, bits, join, split, uniform

Test = Callable[[Array, Array], Array]

_ORDERED: dict[str, Test] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_OF_INTEGERS: dict[str, Test] = {
    **_ORDERED,
    "ne": np.not_equal,
    **{alias: _ORDERED[name] for alias, name in {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.items()},
}
_OF_FLOATS: dict[str, Test] = {
    **_ORDERED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _test(i: Instruction) -> Test:
    """The comparison of two elements."""
    kind = element_type(i.type)
    tests = _OF_FLOATS if kind in FORMATS else _OF_INTEGERS
    test = tests[i.choice(*tests)]
    if kind in FORMATS and i.has("ftz"):
        return lambda a, b: test(widen(flush(a, kind), kind), widen(flush(b, kind), kind))
    return (lambda a, b: test(widen(a, kind), widen(b, kind))) if kind == "bf16" else test


def _outcomes(i: Instruction, test: Test, *, with_opposite: bool) -> Callable[[Registers], list[Array]]:
    """A predicate for each packed element, combined with the fourth operand if there is one."""
    combine = LOGIC.get(i.choice(*LOGIC, default=""))
    _, first, second, *third = i.expect(4 if combine else 3)
    a, b = i.reader(first, i.type), i.reader(second, i.type)
    others = [i.reader(operand, "pred") for operand in third]
    half = DTYPES[element_type(i.type)] if i.type.endswith("x2") else None

    def outcomes(r: Registers) -> list[Array]:
        if half is None:
            outcome = test(a(r), b(r))
            results = [outcome, ~outcome] if with_opposite else [outcome]
        else:
            results = list(map(test, split(a(r), half), split(b(r), half)))
        return [combine(result, others[0](r)) for result in results] if combine else results

    return outcomes


@models("setp", NUMBERS)
def _set_predicate(i: Instruction) -> None:
    test, targets = _test(i), i.expect(3, 4)[0].split("|")
    if len(targets) == 1 and not i.modifiers and not i.type.endswith("x2"):
        i.compute(test, "pred", i.type, i.type)
        return
    outcomes = _outcomes(i, test, with_opposite=True)
    writers = [i.writer(target, "pred") for target in targets]

    def operation(r: Registers) -> None:
        for write, outcome in zip(writers, outcomes(r), strict=False):
            write(r, outcome)

    i.operation = operation


@models("set", NUMBERS)
def _set(i: Instruction) -> None:
    outcomes = _outcomes(i, _test(i), with_opposite=False)
    write, kind = i.writer(i.operands[0], i.types[0]), element_type(i.types[0])
    if kind in FORMATS:
        truth = bits(narrow(np.ones(1), kind))
    else:
        truth = uniform(-1, DTYPES["u16" if i.type.endswith("x2") else kind])
    i.operation = lambda r: write(r, join([truth * outcome for outcome in outcomes(r)]))


@models("selp", f"{INTEGERS} f32 f64")
def _select(i: Instruction) -> None:
    i.compute(lambda a, b, condition: np.where(condition, a, b), i.type, i.type, i.type, "pred")


@models("slct", "s32 f32")
def _select_by_sign(i: Instruction) -> None:
    kind, flushes = i.types[0], i.has("ftz")
    i.compute(lambda a, b, c: np.where((flush(c, "f32") if flushes else c) >= 0, a, b), kind, kind, kind, i.type)
