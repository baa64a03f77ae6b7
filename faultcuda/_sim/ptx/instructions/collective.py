"""Barriers, and the instructions that a warp's threads execute together."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from faultcuda._sim.ptx.batch import BARRIERS, Batch
from faultcuda._sim.ptx.instructions.bitwise import LOGIC
from faultcuda._sim.ptx.instructions.movement import write_all
from faultcuda._sim.ptx.instructions.table import decodes
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Registers
from faultcuda._sim.ptx.scheduler import Rendezvous, Segment, ThreadGroup
from faultcuda._sim.ptx.values import S32, U32, NdArray, bits, broadcast, uniform
from faultcuda._sim.sizes import WARP_SIZE

_REDUCTIONS = {**LOGIC, "add": np.add, "min": np.minimum, "max": np.maximum}
_EVERYONE = np.ones(1, bool)


class Partition:
    """Threads, divided into teams whose keys are all equal. The first key must ascend with the threads."""

    def __init__(self, key: NdArray, *others: NdArray) -> None:
        keys = [other for other in others if len(other) > 1]
        self._order = np.lexsort([*keys, key]) if keys else slice(None)
        is_first = np.ones(len(key), bool)
        is_first[1:] = np.logical_or.reduce([(each := k[self._order])[1:] != each[:-1] for k in (key, *keys)])
        self._starts = np.flatnonzero(is_first)
        self.number = np.empty(len(key), int)  # of each thread's team
        self.number[self._order] = is_first.cumsum() - 1

    def reduce(self, function: np.ufunc, value: NdArray) -> NdArray:
        """Return, for each thread, the reduction of the value over its team."""
        ordered = broadcast(value, len(self.number))[self._order]
        return function.reduceat(ordered, self._starts, dtype=value.dtype)[self.number]


class WarpPartition(Partition):
    """Threads, divided into teams that are in one warp and name the same member mask."""

    def __init__(self, batch: Batch, lanes: NdArray, mask: NdArray) -> None:
        warp_slots = batch.warp_slots[lanes]
        self.warp, self.place = warp_slots >> 5, (warp_slots & WARP_SIZE - 1).astype(S32)
        super().__init__(self.warp, mask)
        self.mask = mask
        self.bit = uniform(1, U32) << self.place.view(U32)
        self.present = self.reduce(np.bitwise_or, self.bit)

    @staticmethod
    def of(batch: Batch, lanes: NdArray, mask: NdArray) -> WarpPartition:
        """Return the partition of these lanes. Shuffles come in runs, so the latest one is reused."""
        key, known = mask.tobytes(), _LATEST_PARTITION.get(batch)
        if not (known and known[0] is lanes and known[1] == key):
            known = _LATEST_PARTITION[batch] = lanes, key, WarpPartition(batch, lanes, mask)
        return known[2]

    def complete(self, batch: Batch) -> NdArray:
        """Return, for each thread, whether every member of its mask has arrived or exited."""
        if len(self.mask) == 1 and len(self.warp) == batch.running:
            return _EVERYONE
        return self.mask & batch.live_masks()[self.warp] & ~self.present == 0

    def ballot(self, predicate: NdArray) -> NdArray:
        return self.reduce(np.bitwise_or, self.bit * predicate)


# With the lanes and the mask that it was made for.
_LATEST_PARTITION: WeakKeyDictionary[Batch, tuple[NdArray, bytes, WarpPartition]] = WeakKeyDictionary()


def _set_warp_terminator(
    inst: Instruction, outputs: Callable[..., list[NdArray]], results: list[str], *sources: str
) -> None:
    """Make the instruction wait for the threads in its mask, which is its last operand, and then compute.

    `outputs` takes their WarpPartition and the sources' values. `results` and `sources` are PTX types.
    """
    inst.take_one_of("sync")
    operands = inst.expect_operands(bool(results) + len(sources) + 1)
    pairs = zip(operands[bool(results) :], (*sources, "b32"), strict=True)
    readers = [inst.reader(operand, ptx_type) for operand, ptx_type in pairs]
    writers = [inst.writer(target, ptx_type) for target, ptx_type in zip(operands[0].split("|"), results, strict=False)]

    def meet(batch: Batch, lanes: NdArray, inputs: list[NdArray]) -> tuple[NdArray, Callable[[], list[NdArray]]]:
        warps = WarpPartition.of(batch, lanes, inputs[-1])
        return warps.complete(batch), partial(outputs, warps, *inputs[:-1])

    rendezvous = Rendezvous(inst.statement.opcode, meet, lambda regs, values: write_all(regs, writers, values))
    inst.terminator = lambda group, segment: group.meet(
        rendezvous, [read(group.registers) for read in readers], segment
    )


@decodes("shfl", "b32")
def _shuffle(inst: Instruction) -> None:
    mode = inst.take_one_of("up", "down", "bfly", "idx")

    def shuffle(warps: WarpPartition, value: NdArray, b: NdArray, c: NdArray) -> list[NdArray]:
        place, b, segment = warps.place, b & 31, c >> 8 & 31
        bound = place & segment | c & 31 & ~segment
        if mode == "idx":
            source = place & segment | b & ~segment
        else:
            source = {"up": np.subtract, "down": np.add, "bfly": np.bitwise_xor}[mode](place, b)
        valid = source >= bound if mode == "up" else source <= bound
        row = (warps.warp - warps.warp[0]) * WARP_SIZE
        warp_slots = np.zeros(row[-1] + WARP_SIZE, U32)  # what an absent thread gives is undefined
        warp_slots[row + place] = value
        return [warp_slots[row + np.where(valid, source, place)], valid]

    _set_warp_terminator(inst, shuffle, ["b32", "pred"], "b32", "s32", "s32")


@decodes("vote", "pred b32")
def _vote(inst: Instruction) -> None:
    mode = inst.take_one_of("all", "any", "uni", "ballot")
    if (mode == "ballot") != (inst.type == "b32"):
        raise inst.unmodelled()

    def vote(warps: WarpPartition, predicate: NdArray) -> list[NdArray]:
        ballot = warps.ballot(predicate)
        everyone, anyone = ballot == warps.present, ballot != 0
        return [{"ballot": ballot, "all": everyone, "any": anyone, "uni": everyone | ~anyone}[mode]]

    _set_warp_terminator(inst, vote, [inst.type], "pred")


@decodes("match", "b32 b64")
def _match(inst: Instruction) -> None:
    wants_all = inst.take_one_of("any", "all") == "all"

    def match(warps: WarpPartition, value: NdArray) -> list[NdArray]:
        alike = Partition(warps.warp, warps.mask, bits(value)).reduce(np.bitwise_or, warps.bit)
        same = alike == warps.present
        return [alike * same if wants_all else alike, same]

    _set_warp_terminator(inst, match, ["b32", "pred"], inst.type)


@decodes("redux", "b32 u32 s32")
def _reduce(inst: Instruction) -> None:
    function = _REDUCTIONS[inst.take_one_of(*_REDUCTIONS)]
    _set_warp_terminator(inst, lambda warps, value: [warps.reduce(function, value)], [inst.type], inst.type)


@decodes("elect")
def _elect(inst: Instruction) -> None:
    def elect(warps: WarpPartition) -> list[NdArray]:
        leader = warps.reduce(np.minimum, warps.place)
        return [leader, leader == warps.place]

    _set_warp_terminator(inst, elect, ["b32", "pred"])


@decodes("activemask", "b32")
def _active_mask(inst: Instruction) -> None:
    write = inst.writer(inst.expect_operands(1)[0], "b32")
    inst.operation = lambda regs: write(regs, WarpPartition.of(regs.batch, regs.lanes, uniform(-1, U32)).present)


def _arrivals(batch: Batch, lanes: NdArray, barrier: NdArray) -> tuple[Partition, NdArray, NdArray, NdArray]:
    """Return the threads divided by block and barrier, and three values for each thread.

    Those are its barrier's index in the batch, whether its whole warp has arrived, and how many warps have.
    """
    warps = WarpPartition(batch, lanes, barrier)
    whole = batch.live_masks()[warps.warp] == warps.present
    leads = whole & (warps.present & warps.bit - 1 == 0)
    teams = Partition(batch.block_of_lane[lanes], barrier)
    return teams, batch.block_of_lane[lanes] * BARRIERS + barrier % BARRIERS, whole, teams.reduce(np.add, leads * 1)


def _meet_in_block(
    reduction: str, batch: Batch, lanes: NdArray, inputs: list[NdArray]
) -> tuple[NdArray, Callable[[], list[NdArray]]]:
    """Serve as `Rendezvous.meet` for a block's barrier."""
    barrier, threads, predicate = inputs
    teams, index, whole, arrived = _arrivals(batch, lanes, barrier)
    running = np.count_nonzero(batch.live_masks().reshape(batch.blocks, -1), axis=1)[index // BARRIERS]
    needed = np.where(threads, np.minimum(threads // WARP_SIZE - batch.early_arrivals[index], running), running)
    passing = whole & (arrived >= needed)

    def complete() -> list[NdArray]:
        batch.early_arrivals[index[passing]] = 0
        if reduction == "popc":
            return [teams.reduce(np.add, predicate.astype(U32))]
        return [teams.reduce(LOGIC[reduction], predicate)] if reduction else []

    return passing, complete


@decodes("bar barrier")
def _barrier(inst: Instruction) -> None:
    if inst.take_flag("warp"):
        _set_warp_terminator(inst, lambda warps: [], [])
        return
    inst.drop_modifiers("cta", "aligned")
    if inst.take_flag("cluster"):  # which is one block here
        inst.drop_modifiers("release", "acquire", "relaxed")
        if inst.take_one_of("arrive", "wait") == "arrive":
            return
        inst.modifiers, inst.operands = [*inst.modifiers, "sync"], ["0"]
    action = inst.take_one_of("sync", "arrive", "red")
    reduction = inst.take_one_of("popc", "and", "or") if action == "red" else ""
    operands = list(inst.expect_operands(3, 4) if reduction else inst.expect_operands(1, 2))
    writers = [inst.writer(operands.pop(0), "u32" if reduction == "popc" else "pred")] if reduction else []
    predicate = inst.reader(operands.pop() if reduction else "0", "pred")
    readers = [inst.reader(operands[0], "u32"), inst.reader(operands[1] if operands[1:] else "0", "u32"), predicate]
    is_plain = not reduction and len(operands) == 1 and inst.constant(operands[0]) is not None
    meet = partial(_meet_in_block, reduction)
    rendezvous = Rendezvous(f"bar.{reduction}", meet, lambda regs, values: write_all(regs, writers, values))

    def wait(group: ThreadGroup, segment: Segment) -> Segment | None:
        if is_plain and len(group.lanes) == group.batch.running:
            return segment.successors[0]
        return group.meet(rendezvous, [read(group.registers) for read in readers], segment)

    def arrive(regs: Registers) -> None:
        _, index, _, arrived = _arrivals(regs.batch, regs.lanes, readers[0](regs))
        regs.batch.early_arrivals[index] += arrived
        regs.batch.barriers_may_open = True

    if action == "arrive":
        inst.operation = arrive
    else:
        inst.terminator = wait
