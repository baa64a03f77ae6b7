"""The unified address space, and the blocks of memory in it."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from enum import StrEnum, auto
from itertools import count
from mmap import mmap
from os import sysconf
from typing import Any

from faultcuda._sim.host import LAZY_AND_PRIVATE, Host
from faultcuda._sim.model.enums import PoolAttribute
from faultcuda._sim.model.objects import Context, Object, SimulatedGpu
from faultcuda._sim.sizes import round_up
from faultcuda._sim.status import INVALID_VALUE, OUT_OF_MEMORY, StatusError

READ, READ_WRITE = 1, 3  # CUmemAccess_flags

PATTERN = b"\xcd"
LARGEST_PATTERNED = 64 << 20  # a larger block starts as zeros, which cost nothing until they are written
LARGE_PAGE = 2 << 20
HOST_MEMORY = sysconf("SC_PHYS_PAGES") * sysconf("SC_PAGE_SIZE")
# No host memory lies here, so the host faults on a device pointer, as it does with a GPU.
DEVICE_ADDRESSES = range(0x8000_0000_0000, 0xA000_0000_0000)
_GAP = 1 << 16  # between blocks, so that an overrun does not land in the next one
_serials = count(1)


class BlockKind(StrEnum):
    """How a block came to be, which decides what may free it."""

    DEVICE = auto()
    MANAGED = auto()
    PINNED = auto()
    REGISTERED = auto()
    POOLED = auto()
    GRAPH = auto()
    MAPPED = auto()
    INTERNAL = auto()
    """Of an array, or of a module's variable."""
    HEAP = auto()
    """From `malloc` in a kernel."""


def fill(target: memoryview, pattern: bytes) -> None:
    chunk = pattern * (min(len(target), 1 << 20) // len(pattern))
    for start in range(0, len(target), len(chunk) or 1):
        target[start : start + len(chunk)] = chunk[: len(target) - start]


def fresh_bytes(size: int) -> memoryview:
    if size <= LARGEST_PATTERNED:
        return memoryview(bytearray(PATTERN) * size)
    return memoryview(mmap(-1, size, LAZY_AND_PRIVATE))


class Pool(Object):
    missing = INVALID_VALUE
    CHUNK = 32 << 20

    def __init__(self, device: SimulatedGpu | None, kind: BlockKind = BlockKind.POOLED, limit: int = 0) -> None:
        super().__init__()
        self.device = device  # None for a pool of host memory
        self.kind = kind
        self.limit = limit
        self.is_default = False
        self.access = {device.ordinal: READ_WRITE} if device else {}
        self.settings: dict[int, int] = {
            PoolAttribute.REUSE_FOLLOW_EVENT_DEPENDENCIES: 1,
            PoolAttribute.REUSE_ALLOW_OPPORTUNISTIC: 1,
            PoolAttribute.REUSE_ALLOW_INTERNAL_DEPENDENCIES: 1,
            PoolAttribute.RELEASE_THRESHOLD: 0,
        }
        self.used = self.most_used = self.reserved = self.most_reserved = 0

    def grow(self, size: int) -> None:
        self.used += size
        self.reserved = max(self.reserved, round_up(self.used, self.CHUNK))
        self.most_used, self.most_reserved = max(self.most_used, self.used), max(self.most_reserved, self.reserved)

    def trim(self, keep: int) -> None:
        self.reserved = min(self.reserved, round_up(max(self.used, keep), self.CHUNK))


class Block:
    """One allocation. Its bytes are made when they are first touched."""

    pool: Pool | None = None
    counted_in: Pool | None = None  # for a graph's block
    physical: Any = None  # what is mapped here, in virtual memory
    access: dict[int, int] | None = None  # by device, where access is granted explicitly
    advice: dict[int, Any] | None = None
    flags = 0
    charged = 0
    on_host = False
    live = True  # a graph's block has its address before the graph runs, and keeps it after
    freeing = False  # a stream will free it
    refunded = False  # and it counts as freed already
    sync_memops = False
    _bytes: memoryview | None = None

    def __init__(self, kind: BlockKind, base: int, size: int, device: SimulatedGpu, context: Context | None) -> None:
        self.kind = kind
        self.base = base
        self.size = size
        self.device = device
        self.context = context
        self.serial = next(_serials)

    @property
    def bytes(self) -> memoryview:
        if self._bytes is None:
            self._bytes = fresh_bytes(self.size)
        return self._bytes

    @property
    def is_managed(self) -> bool:
        return (self.pool or self).kind == BlockKind.MANAGED

    def use(self, storage: memoryview | None) -> None:
        self._bytes = storage

    def permission(self, context: Context) -> int:
        """Return the access that a kernel of this context has here: READ, READ_WRITE or 0."""
        if not self.live:
            return 0
        if self.access is not None:
            return self.access.get(context.device.ordinal, 0)
        reachable = self.on_host or self.device is context.device or self.context in context.peers
        return READ_WRITE if reachable else 0


class AddressSpace:
    _next = DEVICE_ADDRESSES.start  # of the class, so that a new simulator does not repeat an old one's addresses
    _wrapped = False

    def __init__(self, host: Host) -> None:
        self.host = host
        self.blocks: dict[int, Block] = {}
        self.reservations: dict[int, int] = {}  # the size at each base
        self._bases: list[int] = []
        self._freed: deque[tuple[int, int]] = deque(maxlen=4096)

    def addresses(self, size: int, alignment: int = 512) -> int:
        """Return the start of a free range of device addresses. None is used twice until all 32 TiB have been."""
        alignment = max(alignment, LARGE_PAGE) if size >= LARGE_PAGE else alignment
        base = round_up(AddressSpace._next, alignment)
        if base + size > DEVICE_ADDRESSES.stop or (self._wrapped and self._in_use(base, size)):
            AddressSpace._wrapped = True
            base = self._first_gap(size, alignment)
        AddressSpace._next = base + size + _GAP
        return base

    def extends_the_newest(self, base: int, size: int) -> bool:
        return (
            base + _GAP == AddressSpace._next and base + size <= DEVICE_ADDRESSES.stop and not self._in_use(base, size)
        )

    def reserve(self, base: int, size: int) -> None:
        self.reservations[base] = size
        AddressSpace._next = base + size + _GAP

    def _in_use(self, base: int, size: int) -> bool:
        reserved = any(start < base + size and base < start + n for start, n in self.reservations.items())
        return reserved or self.overlaps(base, size)

    def _first_gap(self, size: int, alignment: int) -> int:
        base = round_up(DEVICE_ADDRESSES.start, alignment)
        for start, length in sorted([*self.reservations.items(), *((b.base, b.size) for b in self.blocks.values())]):
            if start in DEVICE_ADDRESSES and start < base + size + _GAP:
                base = max(base, round_up(start + length + _GAP, alignment))
        if base + size > DEVICE_ADDRESSES.stop:
            raise StatusError(OUT_OF_MEMORY)
        return base

    def on_device(self, kind: BlockKind, size: int, device: SimulatedGpu, context: Context | None) -> Block:
        charged = round_up(size, 512)
        device.charge(charged)
        block = self.add(Block(kind, self.addresses(size), size, device, context))
        block.charged = charged
        return block

    def on_host(self, kind: BlockKind, size: int, device: SimulatedGpu, context: Context | None) -> Block:
        block = self.add(Block(kind, self.host.allocate(size), size, device, context))
        block.on_host = True
        block.use(self.host.view(block.base, size))
        if size <= LARGEST_PATTERNED:
            fill(block.bytes, PATTERN)
        return block

    def add(self, block: Block) -> Block:
        self.blocks[block.base] = block
        insort(self._bases, block.base)
        return block

    def remove(self, block: Block) -> None:
        if self.blocks.pop(block.base, None) is None:
            return
        del self._bases[bisect_left(self._bases, block.base)]
        self._freed.append((block.base, block.size))
        self.vacate(block)
        if block.pool:
            block.pool.used -= block.size
        if block.on_host and block.kind not in (BlockKind.REGISTERED, BlockKind.MAPPED):
            self.host.release(block.base, block.size)

    def free(self, block: Block) -> None:
        if block.kind == BlockKind.GRAPH:
            self.vacate(block)
        else:
            self.remove(block)

    def refund(self, block: Block) -> None:
        """Count a block as free while work may still use it, as a pool does once it has been told to free one."""
        block.device.free += block.charged
        if block.pool:
            block.pool.used -= block.size
        block.charged, block.pool, block.refunded = 0, None, True

    def vacate(self, block: Block) -> None:
        """Give back a block's memory, but not its address."""
        block.device.free += block.charged
        if block.counted_in:
            block.counted_in.used -= block.charged
        block.charged, block.live = 0, False
        block.use(None)

    def find(self, address: int) -> Block | None:
        block = self.blocks.get(address)
        if block is None and (index := bisect_right(self._bases, address)):
            block = self.blocks[self._bases[index - 1]]
            return block if address < block.base + block.size else None
        return block

    def overlaps(self, address: int, size: int) -> bool:
        index = bisect_left(self._bases, address + size)
        return index > 0 and self._bases[index - 1] + self.blocks[self._bases[index - 1]].size > address

    def cover(self, address: int, size: int) -> list[Block]:
        """Return the blocks that hold all of a range, if any do. Only virtual memory can have several."""
        blocks = []
        end = address + size
        while block := self.find(address):
            blocks.append(block)
            address = block.base + block.size
            if address >= end:
                return blocks
            if block.kind != BlockKind.MAPPED:
                break
        return []

    def allows(self, address: int, size: int, access: int) -> bool:
        """Return whether a copy has that access to all of a range."""
        blocks = self.cover(address, size)
        for block in blocks:
            if block.refunded or (block.access is not None and max(block.access.values(), default=0) < access):
                return False
        return bool(blocks)

    def explain(self, address: int) -> str:
        """Return where a bad address lies, in words."""
        for base, size in reversed(self._freed):
            if base <= address < base + size:
                return f"{address - base} bytes into a block of {size} bytes that was freed"
        if block := self.find(address):
            which = f"{block.kind} block of {block.size} bytes, of device {block.device.ordinal}"
            return f"{address - block.base} bytes into a {which}"
        if index := bisect_right(self._bases, address):
            block = self.blocks[self._bases[index - 1]]
            if (past := address - block.base - block.size) < _GAP:
                return f"{past} bytes past the end of a block of {block.size} bytes"
        return "in no memory that CUDA knows"
