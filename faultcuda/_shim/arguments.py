"""Reading handles, sizes and kernel names out of cuda-python's arguments."""

import ctypes
from math import prod
from typing import Any

# The bytes of one channel, by CUarray_format. The packed and compressed formats count as one.
_CHANNEL_BYTES = {0x02: 2, 0x03: 4, 0x09: 2, 0x0A: 4, 0x10: 2, 0x20: 4}


def address(value: Any) -> int:
    """The number behind anything that cuda-python takes as a handle or a pointer. Raises TypeError as it would."""
    if value is None:
        return 0
    if isinstance(value, ctypes.c_void_p):
        return value.value or 0
    if hasattr(value, "__array_interface__") and value.ndim:
        return int(value.__array_interface__["data"][0])
    if isinstance(value, bytearray | memoryview | ctypes.Array):
        return ctypes.addressof((ctypes.c_char * 0).from_buffer(value))
    if isinstance(value, str | bytes | float):
        raise TypeError("not a handle")
    return int(getattr(value, "ptr", value))


def size_of(args: tuple[Any, ...], positions: list[int]) -> int:
    """A missing height or depth is given as 0."""
    factors = [_factor(args[position]) for position in positions]
    return factors[0] * prod(each or 1 for each in factors[1:]) if factors else 0


def _factor(value: Any) -> int:
    if hasattr(value, "Width"):
        texel = value.NumChannels * _CHANNEL_BYTES.get(int(value.Format), 1)
        return int(texel * value.Width * (value.Height or 1) * (getattr(value, "Depth", 0) or 1))
    if hasattr(value, "width"):
        return int(value.width * (value.height or 1) * (value.depth or 1))
    if hasattr(value, "w"):
        return int(value.x + value.y + value.z + value.w) // 8
    if isinstance(value, str) or value < 0:
        raise TypeError("not a size")
    return int(value)
