"""CUDA arrays, which hold data that copies can reach, and the objects that kernels would sample them through."""

from typing import Any

from faultcuda._catalog import CHANNEL_BYTES
from faultcuda._sim.model.memory import Block
from faultcuda._sim.model.objects import Object
from faultcuda._sim.model.transfers import Extent, PitchedPointer
from faultcuda._sim.status import INVALID_VALUE, require

SIGNED, UNSIGNED, FLOAT = 0, 1, 2  # cudaChannelFormatKind
_KINDS = {1: UNSIGNED, 2: UNSIGNED, 3: UNSIGNED, 8: SIGNED, 9: SIGNED, 10: SIGNED, 16: FLOAT, 32: FLOAT}
ARRAY_FORMATS = {number: (kind, 8 * CHANNEL_BYTES.get(number, 1)) for number, kind in _KINDS.items()}
"""For each CUarray_format, the kind and the bits of a channel."""


class CudaArray(Object):
    block: Block
    is_level = False  # of a mipmapped array, which frees it

    def __init__(self, shape: Extent, array_format: int, channels: int, flags: int) -> None:
        super().__init__()
        self.shape = shape  # in elements, with 0 for a dimension that it lacks
        self.format = array_format
        self.channels = channels
        self.flags = flags
        self.element_size = ARRAY_FORMATS[array_format][1] // 8 * channels
        self.extent = (shape[0] * self.element_size, shape[1] or 1, shape[2] or 1)

    def place(self, corner: Extent, extent: Extent) -> PitchedPointer:
        require(all(at + size <= limit for at, size, limit in zip(corner, extent, self.extent, strict=True)))
        (x, y, z), (pitch, rows, _) = corner, self.extent
        return PitchedPointer(self.block.base + (z * rows + y) * pitch + x, pitch, rows)


class MipmappedArray(Object):
    def __init__(self, levels: list[CudaArray]) -> None:
        super().__init__()
        self.levels = levels


class Texture(Object):
    missing = INVALID_VALUE

    def __init__(self, resource: dict[str, Any], sampling: dict[str, Any]) -> None:
        super().__init__()
        self.resource = resource
        self.sampling = sampling  # the fields of both APIs' descriptions


class Surface(Texture):
    pass
