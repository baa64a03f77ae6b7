"""Reading handles, sizes and kernel names out of cuda-python's arguments."""

import ctypes
from collections.abc import Callable
from functools import cache
from math import prod
from types import NoneType
from typing import Any

WRONG_ARGUMENTS = (TypeError, ValueError, IndexError, BufferError)
"""What reading wrong arguments raises. The real function then says what is wrong with them."""
# The bytes of one channel, by CUarray_format. The packed and compressed formats count as one.
_CHANNEL_BYTES = {0x02: 2, 0x03: 4, 0x09: 2, 0x0A: 4, 0x10: 2, 0x20: 4}
_ANY_CONTIGUOUS = 0x98


def address(value: Any) -> int:
    """The number behind anything that cuda-python takes as a handle or a pointer. Raises TypeError as it would."""
    return reader(type(value))(value)


def _find_reader(kind: Any) -> Callable[[Any], int]:
    if issubclass(kind, ctypes.c_void_p | NoneType):
        return lambda pointer: getattr(pointer, "value", 0) or 0
    if issubclass(kind, str):
        raise TypeError("not a handle")
    if kind.__name__ == "cudaPitchedPtr":
        return lambda pitched: int(pitched.ptr)
    # NumPy's arrays have __int__, and its integers are buffers.
    return int if hasattr(kind, "__int__") and not hasattr(kind, "__len__") else _buffer_address


reader: Callable[[type], Callable[[Any], int]] = cache(_find_reader)
"""What `address` does with a value of a type."""


def _buffer_address(buffer: Any) -> int:
    """ctypes has no other way to the address of one that is read-only."""
    view = (ctypes.c_size_t * 10)()
    try:
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(buffer), view, _ANY_CONTIGUOUS)
    except TypeError:
        return int(buffer)
    start = int(view[0])
    ctypes.pythonapi.PyBuffer_Release(view)
    return start


def size_of(args: tuple[Any, ...], positions: list[int]) -> int:
    """A missing height or depth is given as 0."""
    factors = [_factor(args[position]) for position in positions]
    return factors[0] * prod(each or 1 for each in factors[1:]) if factors else 0


def _channel_bytes(descriptor: Any) -> int:
    try:
        return _CHANNEL_BYTES.get(int(descriptor.Format), 1)
    except ValueError:  # It is unset, which the binding passes on to CUDA.
        return 0


def _factor(value: Any) -> int:
    if hasattr(value, "Width"):
        texel = value.NumChannels * _channel_bytes(value)
        return int(texel * value.Width * (value.Height or 1) * (getattr(value, "Depth", 0) or 1))
    if hasattr(value, "width"):
        return int(value.width * (value.height or 1) * (value.depth or 1))
    if hasattr(value, "w"):
        return int(value.x + value.y + value.z + value.w) // 8
    if isinstance(value, str) or int(value) < 0:
        raise TypeError("not a size")
    return int(value)
