"""The work of copying and filling memory."""

from collections.abc import Iterator
from typing import NamedTuple

from faultcuda._catalog import NodeType
from faultcuda._errors import Unmodelled
from faultcuda._sim.host import Hollow
from faultcuda._sim.model.memory import DEVICE_ADDRESSES, HOST_MEMORY, LARGEST_PATTERNED, READ_WRITE, AddressSpace, fill
from faultcuda._sim.model.objects import Context
from faultcuda._sim.model.work import NO_WORK, Access, DeviceFault, Work
from faultcuda._sim.status import LAUNCH_FAILED, StatusError, require

_CHUNK = 1 << 24
Extent = tuple[int, int, int]  # bytes in a row, rows in a slice, slices


class PitchedPointer(NamedTuple):
    """Where a box of bytes lies."""

    address: int
    pitch: int = 0
    rows: int = 0  # from one slice to the next
    pageable: bool = False  # host memory that CUDA does not know

    @property
    def on_device(self) -> bool:
        return int(self.address) in DEVICE_ADDRESSES

    def span(self, extent: Extent) -> int:
        width, height, depth = extent
        return ((depth - 1) * self.rows + height - 1) * self.pitch + width

    def is_dense(self, extent: Extent) -> bool:
        return self.span(extent) == extent[0] * extent[1] * extent[2]

    def row_addresses(self, extent: Extent) -> Iterator[int]:
        return (self.address + (z * self.rows + y) * self.pitch for z in range(extent[2]) for y in range(extent[1]))


def pieces(memory: AddressSpace, address: int, size: int) -> list[memoryview]:
    """Return the bytes of a range, block by block. Raise if it has been freed since the work was submitted."""
    blocks = memory.cover(address, size)
    require(blocks and blocks[0].live)
    if size > HOST_MEMORY // 2:
        raise Unmodelled(
            f"The simulator cannot copy or set {size:,} bytes, which is over half of this machine's memory. "
            "Give the device less with the option sim-memory, or run this on a GPU."
        )
    return [block.bytes[max(address - block.base, 0) : address + size - block.base] for block in blocks]


class Transfer(Work):
    memory: AddressSpace
    places: tuple[PitchedPointer, ...]  # the target comes first
    extent: Extent

    def accesses(self) -> list[Access]:
        extent = self.extent
        return [
            Access(block, int(place.address), place.address + place.span(extent), not index, place.is_dense(extent))
            for index, place in enumerate(self.places)
            for block in self.memory.cover(place.address, place.span(extent))
        ]

    def perform(self) -> None:
        """Do it within a call, which a bad address then fails."""

    def run(self, context: Context) -> None:
        try:
            self.perform()
        except StatusError:
            blocks = [(place.address, self.memory.find(place.address)) for place in self.places]
            lost = [f"{at:#x}, {self.memory.explain(at)}" for at, block in blocks if not (block and block.live)]
            raise DeviceFault(LAUNCH_FAILED, f"a queued copy or memset reached {' or '.join(lost)}") from None


class Copy(Transfer):
    node_type = NodeType.MEMCPY
    noun = "copy"
    staged: list[bytearray] | None = None

    def __init__(self, memory: AddressSpace, target: PitchedPointer, source: PitchedPointer, extent: Extent) -> None:
        self.memory = memory
        self.target, self.source = self.places = target, source
        self.extent = extent

    def rows(self) -> Iterator[tuple[int, int, int]]:
        """Yield the target, source and size of each contiguous run."""
        target, source, extent = self.target, self.source, self.extent
        if target.is_dense(extent) and source.is_dense(extent):
            return iter([(target.address, source.address, target.span(extent))])
        pairs = zip(target.row_addresses(extent), source.row_addresses(extent), strict=True)
        return ((to, start, extent[0]) for to, start in pairs)

    def hollowed(self, hollow: Hollow) -> Work:
        block = self.memory.find(self.target.address)
        if block and not block.on_host:
            return NO_WORK
        hollow.has_read_back, self.staged = True, [bytearray(size) for _, _, size in self.rows()]
        return self

    def stage(self) -> None:
        """Take the source now: the caller may reuse pageable memory as soon as its call returns."""
        self.staged = [self.memory.host.read(start, size) for _, start, size in self.rows()]

    def perform(self) -> None:
        memory, host = self.memory, self.memory.host
        for index, (to, start, size) in enumerate(self.rows()):
            if self.staged:
                self._store(to, memoryview(self.staged[index]))
            elif not self.source.pageable:
                for piece in pieces(memory, start, size):
                    self._store(to, piece)
                    to += len(piece)
            elif self.target.pageable:
                for done in range(0, size, _CHUNK):
                    host.write(to + done, memoryview(host.read(start + done, min(size - done, _CHUNK))))
            else:
                for piece in pieces(memory, to, size):
                    host.read_into(piece, start)
                    start += len(piece)

    def _store(self, address: int, data: memoryview) -> None:
        if self.target.pageable:
            self.memory.host.write(address, data)
            return
        for piece in pieces(self.memory, address, len(data)):
            piece[:], data = data[: len(piece)], data[len(piece) :]


class Fill(Transfer):
    node_type = NodeType.MEMSET
    noun = "memset"

    def __init__(self, memory: AddressSpace, target: PitchedPointer, pattern: bytes, extent: Extent) -> None:
        require(target.address % len(pattern) == 0)
        self.memory = memory
        (self.target,) = self.places = (target,)
        self.pattern = pattern
        self.extent = extent

    @property
    def fits(self) -> bool:
        return self.memory.allows(self.target.address, self.target.span(self.extent), READ_WRITE)

    def perform(self) -> None:
        target, extent = self.target, self.extent
        if not target.is_dense(extent):
            for address in target.row_addresses(extent):
                self._fill(address, extent[0])
        elif not self._zero_for_free(target.address, target.span(extent)):
            self._fill(target.address, target.span(extent))

    def _fill(self, address: int, size: int) -> None:
        for piece in pieces(self.memory, address, size):
            fill(piece, self.pattern)

    def _zero_for_free(self, address: int, size: int) -> bool:
        """Clear all of a huge block by dropping its pages, since it starts as zeros. Return whether it did."""
        block = self.memory.blocks.get(address)
        if size <= LARGEST_PATTERNED or any(self.pattern) or not block or block.size != size or not block.charged:
            return False
        block.use(None)
        return True
