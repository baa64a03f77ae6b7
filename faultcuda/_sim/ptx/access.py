"""From addresses to elements of arrays. Every access of every kernel is checked here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from faultcuda._catalog.status import ILLEGAL_ADDRESS, MISALIGNED_ADDRESS
from faultcuda._sim.ptx import loops
from faultcuda._sim.ptx.batch import Batch
from faultcuda._sim.ptx.errors import ThreadFault
from faultcuda._sim.ptx.spaces import WINDOW_BYTES, WINDOWS, Space
from faultcuda._sim.ptx.values import S64, U64, NdArray, subset, uniform

# An array, indices into it, and which of the accessing threads they belong to (None for all).
Location = tuple[NdArray, NdArray, NdArray]
_SHIFTS = {1 << shift: uniform(shift) for shift in range(6)}
_FIRST_ROW = uniform(0, S64)
# Python 3.11 takes as long to look up a member of an enum as to call a function.
_GENERIC, _GLOBAL, _SHARED, _LOCAL = Space.GENERIC, Space.GLOBAL, Space.SHARED, Space.LOCAL


@dataclass(slots=True)
class _Region:
    """An allocation, or a batch's shared or local memory, as one access sees it."""

    base: int
    last: int  # the last offset at which the access fits, which is negative if there is none
    memory: NdArray  # bytes. Shared and local memory have a row for each owner.
    space: Space

    def rows(self, batch: Batch, lanes: NdArray) -> NdArray:
        """Return each thread's row of `memory`."""
        if self.space is _LOCAL:
            return lanes
        return batch.blocks_of(lanes) if self.space is _SHARED and batch.blocks > 1 else _FIRST_ROW


class Access:
    """One instruction's load or store of `count` elements of `dtype`, at `displacement` bytes from an address.

    That must be aligned to `alignment`, which by default is the size of all the elements. Addresses have 64 bits. Those
    of shared and local memory may have 32, and then wrap around at that width.
    """

    def __init__(
        self,
        space: Space,
        dtype: np.dtype[Any],
        count: int = 1,
        *,
        writes: bool = False,
        alignment: int = 0,
        displacement: int = 0,
    ) -> None:
        self.space = space  # global, shared, local or generic
        self.dtype = dtype
        self.count = count
        self.size = dtype.itemsize * count
        self.alignment = alignment or self.size
        self.writes = writes
        self.displacement = displacement

    def load(self, batch: Batch, lanes: NdArray, addresses: NdArray) -> list[NdArray]:
        """Return a value for each of the `count` elements. Raises ThreadFault."""
        if region := self._region(batch, addresses.item(0) + self.displacement):
            rows = region.rows(batch, lanes)
            value = np.empty(len(rows) if len(addresses) == 1 else len(addresses), self.dtype)
            values = [value] if self.count == 1 else [np.empty_like(value) for _ in range(self.count)]
            if self._transfer(False, values, region, rows, addresses):
                return values
        pieces = self.locate(batch, lanes, addresses)
        if len(pieces) == 1:
            data, index, _ = pieces[0]
            return [data[k:][index] for k in range(self.count)]
        values = [np.empty(len(lanes), self.dtype) for _ in range(self.count)]
        for data, index, which in pieces:
            for k, value in enumerate(values):
                value[which] = data[k:][index]
        return values

    def store(self, batch: Batch, lanes: NdArray, addresses: NdArray, values: list[NdArray]) -> None:
        """Write a value to each of the `count` elements, skipping any that is None. Raises ThreadFault."""
        region = self._region(batch, addresses.item(0) + self.displacement)
        if region and self._transfer(True, values, region, region.rows(batch, lanes), addresses):
            return
        for data, index, which in self.locate(batch, lanes, addresses):
            for k, value in enumerate(values):
                if value is not None:  # a gap in a vector
                    value = value if which is None else subset(value, which)
                    data[k:][index] = value if len(index) > 1 else value[:1]

    def _transfer(
        self, stores: bool, values: list[NdArray], region: _Region, rows: NdArray, addresses: NdArray
    ) -> bool:
        """Load or store the values in C, and return True, if all the addresses are valid in the region."""
        if region.last < 0 or (self.writes and not region.memory.flags.writeable):
            return False
        shift, offset = self.displacement - region.base, 0
        for value in values:
            if value is not None and not loops.transfer(
                stores, value, region.memory, rows, addresses, shift, region.last, self.alignment, offset
            ):
                return False
            offset += self.dtype.itemsize
        return True

    def locate(self, batch: Batch, lanes: NdArray, addresses: NdArray) -> list[Location]:
        """Check the addresses, and return a location for each allocation that they point into. Raises ThreadFault."""
        if self.displacement:
            addresses = addresses + uniform(self.displacement, addresses.dtype)
        addresses = addresses.astype(U64, copy=False)
        if (addresses.item() if len(addresses) == 1 else int(np.bitwise_or.reduce(addresses))) % self.alignment:
            self._raise_fault(
                MISALIGNED_ADDRESS, "is misaligned", lanes, addresses, (addresses % self.alignment).argmax()
            )
        region = self._checked_region(batch, lanes, addresses, 0)
        offsets = addresses - uniform(region.base)  # what lies below wraps around to far above
        if offsets.item(offsets.argmax()) <= region.last:
            return [(*self._elements(batch, lanes, offsets, region), None)]
        return list(self._locate_scattered(batch, lanes, addresses))

    def _locate_scattered(self, batch: Batch, lanes: NdArray, addresses: NdArray) -> Iterator[Location]:
        """Do what `locate` does for threads that point into several allocations, or into none."""
        order = addresses.argsort(kind="stable")
        ascending, start = addresses[order], 0
        while start < len(order):
            region = self._checked_region(batch, lanes, addresses, order[start])
            if not 0 <= ascending.item(start) - region.base <= region.last:
                self._raise_fault(ILLEGAL_ADDRESS, "is out of bounds", lanes, addresses, order[start])
            end = ascending.searchsorted(uniform(region.base + region.last), "right").item()
            which = order[start:end]
            yield *self._elements(batch, lanes[which], ascending[start:end] - uniform(region.base), region), which
            start = end

    def _checked_region(self, batch: Batch, lanes: NdArray, addresses: NdArray, thread: int) -> _Region:
        """Return the region of one thread's address. Raises ThreadFault if there is none, or it cannot be written."""
        region = self._region(batch, addresses.item(thread))
        if not region:
            self._raise_fault(ILLEGAL_ADDRESS, "is outside every live allocation", lanes, addresses, thread)
        if self.writes and not region.memory.flags.writeable:
            self._raise_fault(ILLEGAL_ADDRESS, "is to read-only memory", lanes, addresses, thread)
        return region

    def _region(self, batch: Batch, address: int) -> _Region | None:
        space, window = self.space, 0
        if space is _GENERIC:
            space = _SPACE_OF_WINDOW.get(address >> 32, _GLOBAL)
            window = WINDOWS.get(space, 0)
        if space is not _GLOBAL:
            scratch = batch.shared if space is _SHARED else batch.local
            return _Region(window + scratch.start, scratch.end - scratch.start - self.size, scratch.data, space)
        found = batch.launch.region(address)
        if not found:
            return None
        base, memory = found
        if skip := -base % self.alignment:  # registered host memory can start anywhere
            base, memory = base + skip, memory[skip:]
        return _Region(base, len(memory) - self.size, memory, space)

    def _elements(self, batch: Batch, lanes: NdArray, offsets: NdArray, region: _Region) -> tuple[NdArray, NdArray]:
        """Return the region as one array of `dtype`, and the indices in it of byte offsets into the threads' rows."""
        size, memory, rows = self.dtype.itemsize, region.memory, region.rows(batch, lanes)
        index = (offsets >> _SHIFTS[size]).view(S64)
        if rows is not _FIRST_ROW:
            index = index + rows * (memory.shape[1] // size)
        return memory.ravel()[: memory.size // size * size].view(self.dtype), index

    def _raise_fault(self, code: int, problem: str, lanes: NdArray, addresses: NdArray, culprit: int) -> NoReturn:
        address = addresses.item(culprit)
        space = _SPACE_OF_WINDOW.get(address >> 32, _GLOBAL) if self.space == _GENERIC else self.space
        shown = address if space == _GLOBAL else address % WINDOW_BYTES
        what = f"a {self.size}-byte {'write' if self.writes else 'read'} at {space} address {shown:#x} {problem}"
        raise ThreadFault(code, what, lanes.item(culprit), address if space == _GLOBAL else None)


_SPACE_OF_WINDOW = {WINDOWS[space] >> 32: space for space in (_SHARED, _LOCAL)}
