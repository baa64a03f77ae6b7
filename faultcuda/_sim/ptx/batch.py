"""A launch, and the batches of whole blocks that it runs in."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache

import numpy as np

from faultcuda._sim.ptx.module import PtxKernel
from faultcuda._sim.ptx.spaces import RESERVED_SHARED, WINDOW_BYTES, WINDOWS, Memory, ScratchMemory, Space
from faultcuda._sim.ptx.values import U8, U32, U64, NdArray, uniform
from faultcuda._sim.sizes import MULTIPROCESSORS, WARP_SIZE, Dim3, round_up

BARRIERS = 16
_FIRST_WINDOW = min(WINDOWS.values())


class LaunchState:
    """What all the batches of one launch share."""

    def __init__(
        self,
        kernel: PtxKernel,
        frame_bytes: int,
        addresses: Mapping[str, int],
        memory: Memory,
        shape: tuple[Dim3, Dim3, int],
        parameters: bytes,
    ) -> None:
        self.kernel = kernel
        self.frame_bytes = frame_bytes  # of local memory, in each thread, before it makes any call
        self.addresses = addresses  # of the module's variables and functions
        self.memory = memory
        self.grid, self.block, self.dynamic_shared = shape
        self.block_size = math.prod(self.block)
        self.parameters = np.frombuffer(parameters, U8)
        self.cooperative = False
        self._clock_offset = 0.0

    def clock(self) -> float:
        """Return seconds that count processor time while the launch runs, and real time while it is paused."""
        return time.thread_time() + self._clock_offset

    def pause(self) -> Iterator[None]:
        """Yield once, and keep `clock` continuous even if another thread resumes the launch."""
        offset = self.clock() - time.monotonic()
        yield
        self._clock_offset = offset + time.monotonic() - time.thread_time()

    def region(self, address: int) -> tuple[int, NdArray] | None:
        """Return the base and the bytes of the allocation, parameters or workspace at an address, or None."""
        if address < _FIRST_WINDOW:
            return self.memory.region(address)
        base = address - address % WINDOW_BYTES
        if base == WINDOWS[Space.PARAM]:
            return base, self.parameters
        return (base, self._grid_workspace) if base == WINDOWS[Space.GRID] else None

    @cached_property
    def _grid_workspace(self) -> NdArray:
        """Where cooperative groups count the blocks that have reached grid.sync()."""
        return np.zeros(16, U8)


class _Shape:
    """The values that depend only on the shape and the number of a batch's blocks, so that batches can share them."""

    def __init__(self, block: Dim3, blocks: int) -> None:
        self.block = block
        self.blocks = blocks
        self.lanes = np.arange(blocks * math.prod(block))
        self.special: dict[str, NdArray] = {}

    @cached_property
    def block_of_lane(self) -> NdArray:
        return np.arange(self.blocks).repeat(math.prod(self.block))


_shared_shape = lru_cache(maxsize=8)(_Shape)


class Batch:
    """Consecutive blocks that run together. A lane is a thread's index among them."""

    def __init__(self, launch: LaunchState, first_block: int, blocks: int) -> None:
        self.launch = launch
        self.first_block = first_block
        self.blocks = blocks
        self.size = self.running = blocks * launch.block_size
        self._shape = _shared_shape(launch.block, blocks)
        self.lanes = self._shape.lanes
        self._special: dict[str, NdArray] = {}
        self._latest_blocks: tuple[NdArray, NdArray] = None, None
        self._finished: list[NdArray] = []  # lanes that have exited since `_live` was updated
        self.barriers_may_open = False  # threads have arrived or exited since the scheduler last checked
        # What instructions tell the scheduler about the current round of a loop.
        self.polled = False  # it read the time, or memory that another thread may change
        self.memory_changed = False  # an atomic changed memory
        self.word_contended = False  # many threads competed for one word

    @cached_property
    def shared(self) -> ScratchMemory:
        kernel = self.launch.kernel
        end = RESERVED_SHARED + kernel.shared_bytes + self.launch.dynamic_shared
        return ScratchMemory(self.blocks, 0 if kernel.uses_reserved_shared else RESERVED_SHARED, end)

    @cached_property
    def local(self) -> ScratchMemory:
        return ScratchMemory(self.size, 0, self.launch.frame_bytes)

    @property
    def block_of_lane(self) -> NdArray:
        return self._shape.block_of_lane

    def blocks_of(self, lanes: NdArray) -> NdArray:
        """Return each thread's block, counted from the batch's first. A group asks many times in a row."""
        if lanes is self.lanes:
            return self.block_of_lane
        if lanes is not self._latest_blocks[0]:
            self._latest_blocks = lanes, self.block_of_lane[lanes]
        return self._latest_blocks[1]

    @cached_property
    def warp_slots(self) -> NdArray:
        """For each lane, its warp's index times 32, plus its place in that warp.

        It differs from the lane where a block's size is no multiple of 32.
        """
        return self.lanes + self.block_of_lane * (-self.launch.block_size % WARP_SIZE)

    @cached_property
    def early_arrivals(self) -> NdArray:
        """How many warps have passed each barrier of each block with bar.arrive."""
        return np.zeros(self.blocks * BARRIERS, int)

    @cached_property
    def _live(self) -> NdArray:
        live = np.zeros(self.blocks * round_up(self.launch.block_size, WARP_SIZE), bool)
        live[self.warp_slots] = True
        return live

    def finish(self, lanes: NdArray) -> None:
        """Note that these threads have exited."""
        self.running -= len(lanes)
        self.barriers_may_open = True
        self._finished.append(lanes)

    def live_masks(self) -> NdArray:
        """Return a mask for each warp, with a bit for each thread that has not exited."""
        while self._finished:
            self._live[self.warp_slots[self._finished.pop()]] = False
        return np.packbits(self._live, bitorder="little").view(U32)

    def special(self, name: str) -> NdArray:
        """Return the value of a special register, such as %tid.x, for the whole batch."""
        if name in CLOCKS:
            self.polled = True
            return uniform(time.time_ns() >> CLOCKS[name])
        known = self._shape.special if name in _SAME_FOR_A_SHAPE else self._special
        if name not in known:
            value = SPECIAL_REGISTERS[name](self)
            known[name] = uniform(value, U32) if isinstance(value, int) else value.astype(U32, copy=False)
        return known[name]

    def per_thread(self, of_index: Callable[[NdArray], NdArray]) -> NdArray:
        """Return, for each lane, a function of the thread's index in its block."""
        value = of_index(np.arange(self.launch.block_size, dtype=U32))
        return value if self.blocks == 1 else np.tile(value, self.blocks)

    def per_block(self, of_index: Callable[[NdArray], NdArray]) -> NdArray:
        """Return, for each lane, a function of its block's index in the grid."""
        value = of_index(np.arange(self.first_block, self.first_block + self.blocks, dtype=U64)).astype(U32)
        return value if self.blocks == 1 else value.repeat(self.launch.block_size)

    def coordinates_of(self, lane: int) -> tuple[Dim3, Dim3]:
        """Return a lane's blockIdx and threadIdx."""
        block, thread = divmod(lane, self.launch.block_size)
        return _coordinates(self.first_block + block, self.launch.grid), _coordinates(thread, self.launch.block)


def _coordinates(index: int, shape: Dim3) -> Dim3:
    return _coordinate(0, index, shape), _coordinate(1, index, shape), _coordinate(2, index, shape)


def _coordinate(axis: int, index: NdArray, shape: Dim3) -> NdArray:
    return index // math.prod(shape[:axis]) % shape[axis]


def _axis_registers(axis: int, letter: str) -> dict[str, Callable[[Batch], NdArray]]:
    def thread(batch: Batch) -> NdArray:
        return (
            0
            if batch.launch.block[axis] == 1
            else batch.per_thread(lambda index: _coordinate(axis, index, batch.launch.block))
        )

    def block(batch: Batch) -> NdArray:
        return (
            0
            if batch.launch.grid[axis] == 1
            else batch.per_block(lambda index: _coordinate(axis, index, batch.launch.grid))
        )

    # Without clusters, each block is a cluster of one.
    return {
        f"%tid.{letter}": thread,
        f"%ntid.{letter}": lambda batch: batch.launch.block[axis],
        **dict.fromkeys([f"%ctaid.{letter}", f"%clusterid.{letter}"], block),
        **dict.fromkeys([f"%nctaid.{letter}", f"%nclusterid.{letter}"], lambda batch: batch.launch.grid[axis]),
        f"%cluster_ctaid.{letter}": lambda batch: 0,
        f"%cluster_nctaid.{letter}": lambda batch: 1,
    }


def _lane_bit(batch: Batch) -> NdArray:
    return uniform(1, U32) << batch.special("%laneid")


CLOCKS = {"%clock": 0, "%clock64": 0, "%clock_hi": 32, "%globaltimer": 0, "%globaltimer_lo": 0, "%globaltimer_hi": 32}
SPECIAL_REGISTERS: dict[str, Callable[[Batch], NdArray]] = {
    **_axis_registers(0, "x"),
    **_axis_registers(1, "y"),
    **_axis_registers(2, "z"),
    "WARP_SZ": lambda batch: WARP_SIZE,
    "%laneid": lambda batch: batch.per_thread(lambda index: index % WARP_SIZE),
    "%warpid": lambda batch: batch.per_thread(lambda index: index // WARP_SIZE),
    "%nwarpid": lambda batch: 64,
    "%smid": lambda batch: batch.per_block(lambda index: index % MULTIPROCESSORS),
    "%nsmid": lambda batch: MULTIPROCESSORS,
    "%gridid": lambda batch: 1,
    "%lanemask_eq": _lane_bit,
    "%lanemask_lt": lambda batch: _lane_bit(batch) - 1,
    "%lanemask_le": lambda batch: _lane_bit(batch) * 2 - 1,
    "%lanemask_ge": lambda batch: ~(_lane_bit(batch) - 1),
    "%lanemask_gt": lambda batch: ~(_lane_bit(batch) * 2 - 1),
    "%cluster_ctarank": lambda batch: 0,
    "%cluster_nctarank": lambda batch: 1,
    "%dynamic_smem_size": lambda batch: batch.launch.dynamic_shared,
    "%total_smem_size": lambda batch: batch.launch.kernel.shared_bytes + batch.launch.dynamic_shared,
    "%reserved_smem_offset_1": lambda batch: 64,
    "%envreg1": lambda batch: WINDOWS[Space.GRID] >> 32 if batch.launch.cooperative else 0,
    "%envreg2": lambda batch: 0,
}
_SAME_FOR_A_SHAPE = {name for name in SPECIAL_REGISTERS if name.startswith(("%tid", "%ntid", "%lane", "%warpid"))}
