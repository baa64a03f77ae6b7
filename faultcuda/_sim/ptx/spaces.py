"""PTX's state spaces, and the memory behind each."""

from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from faultcuda._sim.ptx.values import U8
from faultcuda._sim.sizes import round_up


class Space(StrEnum):
    """A state space, as PTX spells it."""

    REG = "reg"
    PARAM = "param"
    LOCAL = "local"
    SHARED = "shared"
    GLOBAL = "global"
    CONST = "const"
    GENERIC = "generic"
    """An access that names no space. Its address says which one it is in."""
    CODE = "code"
    """Not PTX's: where the simulator puts the addresses of functions."""
    GRID = "grid"
    """Not PTX's: the workspace of a cooperative launch."""


# A space's window is where it lies among generic addresses. All are above those that Linux gives a process.
WINDOWS = {
    space: (0xF0 + index) << 40
    for index, space in enumerate([Space.SHARED, Space.LOCAL, Space.PARAM, Space.CODE, Space.GRID])
}
WINDOW_BYTES = 1 << 32
RESERVED_SHARED = 1024  # a block's own shared memory starts here; cooperative groups use what is below
UNINITIALIZED = 0xA5


class Memory(Protocol):
    """The device's global memory and services, which whoever loads a module supplies. Addresses are below 2**47."""

    def region(self, address: int) -> tuple[int, NDArray[np.uint8]] | None:
        """Return the base and the bytes of the live allocation that holds `address`. It may be huge, or read-only."""

    def malloc(self, size: int) -> int:
        """Serve a kernel's malloc(): return a 16-byte aligned address that `region` knows, or 0 if the heap is full."""

    def free(self, address: int) -> bool:
        """Serve a kernel's free(). Return False if `malloc` did not return that address."""

    def print(self, text: bytes) -> None:
        """Show what a kernel's printf() wrote."""

    def set_condition(self, handle: int, value: int) -> bool:
        """Serve a kernel's cudaGraphSetConditional(). Return False if there is no such handle."""


class ScratchMemory:
    """Shared or local memory: a row of bytes for each block, or for each thread."""

    def __init__(self, rows: int, start: int, end: int) -> None:
        self.start = self.end = start
        self.data = np.empty((rows, 0), U8)
        self.grow(end)

    def grow(self, end: int) -> None:
        """Make the addresses up to `end` valid in every row."""
        self.end = max(self.end, end)
        rows, width = self.data.shape
        if self.end - self.start > width:
            grown = np.full((rows, round_up(max(self.end - self.start, 2 * width), 32)), UNINITIALIZED, U8)
            grown[:, :width] = self.data
            self.data = grown
