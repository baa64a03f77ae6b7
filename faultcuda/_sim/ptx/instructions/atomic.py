"""Atomics. Threads that name the same address take effect one after another, the lowest thread first."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from faultcuda._sim.ptx.access import Access
from faultcuda._sim.ptx.instructions.bitwise import LOGIC
from faultcuda._sim.ptx.instructions.floating import (
    Elementwise,
    element_type,
    for_packed_type,
    ieee_operation,
    min_or_max,
    with_flush_to_zero,
)
from faultcuda._sim.ptx.instructions.movement import take_cache_hints, take_space, take_vector_length, write_all
from faultcuda._sim.ptx.instructions.table import decodes
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Registers
from faultcuda._sim.ptx.rounding import FLOAT_FORMATS, canonical_nans
from faultcuda._sim.ptx.spaces import Space
from faultcuda._sim.ptx.values import DTYPES, NUMBERS, U64, NdArray, broadcast, split, subset
from faultcuda._sim.sizes import WARP_SIZE


class AtomicUpdate(NamedTuple):
    """What one kind of atomic does to a word."""

    step: Elementwise  # (old, *operands) -> new, for distinct words
    # (one word, *operands) -> its value before each thread and after the last, or None to go by `step`.
    in_sequence: Callable[..., NdArray] | None = None
    contended: bool = False  # threads that lose will try again


def _accumulating(function: np.ufunc) -> AtomicUpdate:
    return AtomicUpdate(
        function, lambda word, values: function.accumulate(np.concatenate([word, values]), dtype=word.dtype)
    )


def _in_python(step: Callable[..., int]) -> Callable[..., NdArray]:
    """Return an `in_sequence` function that applies `step` to Python's integers, a thread at a time."""

    def in_sequence(word: NdArray, *operands: NdArray) -> NdArray:
        values = word.tolist()
        for each in zip(*(operand.tolist() for operand in operands), strict=True):
            values.append(step(values[-1], *each))
        return np.array(values, word.dtype)

    return in_sequence


_FOR_INTEGERS = {
    **{name: _accumulating(function) for name, function in LOGIC.items()},
    "add": _accumulating(np.add),
    "min": _accumulating(np.minimum),
    "max": _accumulating(np.maximum),
    "exch": AtomicUpdate(lambda old, new: new, lambda word, values: np.concatenate([word, values]), contended=True),
    "cas": AtomicUpdate(
        lambda old, expected, new: np.where(old == expected, new, old),
        _in_python(lambda old, expected, new: new if old == expected else old),
        contended=True,
    ),
    "inc": AtomicUpdate(
        lambda old, limit: (old + 1) * (old < limit),
        _in_python(lambda old, limit: old + 1 if old < limit else 0),
    ),
    "dec": AtomicUpdate(
        lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
        _in_python(lambda old, limit: old - 1 if 0 < old <= limit else limit),
    ),
}


def _swap_if_equal(old: NdArray, expected: NdArray, new: NdArray) -> NdArray:
    return np.where((split(old, U64) == split(expected, U64)).all(axis=0), new, old)


_FOR_128_BITS = {"exch": _FOR_INTEGERS["exch"], "cas": AtomicUpdate(_swap_if_equal, contended=True)}


def _float_update(name: str, ptx_type: str, space: Space) -> AtomicUpdate:
    element = element_type(ptx_type)
    step = ieee_operation("add", element) if name == "add" else min_or_max(name, element)
    flushes = ptx_type == "f32" and space != Space.SHARED
    if name != "add" or ptx_type not in ("f16", "f32", "f64"):
        return AtomicUpdate(for_packed_type(step, ptx_type))

    def in_sequence(word: NdArray, values: NdArray) -> NdArray:
        values = np.concatenate([word, values])
        sums = np.add.accumulate(values)
        both = np.abs(np.concatenate([values, sums]))
        if flushes and np.count_nonzero((both > 0) & (both < FLOAT_FORMATS[ptx_type].smallest_normal)):
            return None
        return np.concatenate([word, canonical_nans(sums[1:])])

    return AtomicUpdate(with_flush_to_zero(step, ptx_type) if flushes else step, in_sequence)


def apply_atomically(
    regs: Registers, access: Access, addresses: NdArray, update: AtomicUpdate, operands: list[NdArray]
) -> NdArray:
    """Update memory, and return what each thread found there."""
    found = np.empty(len(regs.lanes), access.dtype)
    for data, index, which in access.locate(regs.batch, regs.lanes, addresses):
        threads = np.arange(len(found)) if which is None else which
        index = broadcast(index, len(threads))
        before = data[index]
        own = [broadcast(subset(operand, threads), len(threads)) for operand in operands]
        found[threads], most = _apply_in_thread_order(data, index, update, own)
        regs.batch.memory_changed |= before.tobytes() != data[index].tobytes()
        regs.batch.word_contended |= update.contended and most > WARP_SIZE
    regs.batch.polled = True
    return found


def _apply_in_thread_order(
    data: NdArray, index: NdArray, update: AtomicUpdate, operands: list[NdArray]
) -> tuple[NdArray, int]:
    """Update `data`. Return what each thread found, and the most threads that named one word.

    A word that many threads name is updated by `in_sequence`. The others are updated together, in rounds that take one
    thread of each.
    """
    order = index.argsort(kind="stable")
    ascending = index[order]
    edges = np.concatenate([[0], np.flatnonzero(ascending[1:] != ascending[:-1]) + 1, [len(index)]])
    starts, counts = edges[:-1], edges[1:] - edges[:-1]
    found, most = np.empty(len(index), data.dtype), int(counts.max())
    if update.in_sequence:
        for popular in np.flatnonzero(counts > math.isqrt(len(index))):
            threads, word = order[edges[popular] : edges[popular + 1]], ascending[edges[popular]]
            values = update.in_sequence(data[word : word + 1], *(operand[threads] for operand in operands))
            if values is not None:
                found[threads], data[word], counts[popular] = values[:-1], values[-1], 0
    for turn in range(counts.max()):
        starts, counts = starts[counts > turn], counts[counts > turn]
        threads = order[starts + turn]
        old = found[threads] = data[index[threads]]
        data[index[threads]] = update.step(old, *(operand[threads] for operand in operands)).view(data.dtype)
    return found, most


@decodes("atom red", NUMBERS + " b128")
def _atomic(inst: Instruction) -> None:
    space, count, ptx_type = take_space(inst), take_vector_length(inst), inst.type
    take_cache_hints(inst)
    inst.take_flag("noftz")
    if element_type(ptx_type) in FLOAT_FORMATS:
        name = inst.take_one_of("add", "min", "max")
        update = _float_update(name, ptx_type, space)
    else:
        updates = _FOR_128_BITS if ptx_type == "b128" else _FOR_INTEGERS
        name = inst.take_one_of(*updates)
        update = updates[name]
    if space in (Space.LOCAL, Space.PARAM):
        raise inst.unmodelled()
    returns = inst.name == "atom"
    location, *sources = inst.expect_operands(returns + 2 + (name == "cas"))[returns:]
    address = inst.address(location, space)
    readers = [[inst.reader(element, ptx_type) for element in inst.elements(source, count)] for source in sources]
    writers = [inst.writer(element, ptx_type) for element in inst.elements(inst.operands[0], count)] if returns else []
    whole, access = Access(space, DTYPES[ptx_type], count, writes=True), Access(space, DTYPES[ptx_type], writes=True)

    def operation(regs: Registers) -> None:
        addresses = address(regs)
        if count > 1:
            whole.locate(regs.batch, regs.lanes, addresses)
        operands = [[source[k](regs) for source in readers] for k in range(count)]
        write_all(
            regs,
            writers,
            [apply_atomically(regs, access, addresses + k * access.size, update, operands[k]) for k in range(count)],
        )

    inst.operation = operation
