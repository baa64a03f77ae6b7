"""The checked launch."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from ._buffers import Buffer, Shape, extents_of
from ._modules import Kernel, ensure_context
from ._status import CudaError, succeeded
from ._streams import Stream, handle_of

_SIZED_VALUES = (np.generic, ctypes._SimpleCData, ctypes.Structure, ctypes.Union, ctypes.Array)


class LaunchError(CudaError):
    """CUDA rejected a launch. `kernel` is the kernel's name, and `site` the "file:line" that launched it."""

    kernel: str
    site: str


def launch(
    kernel: Kernel, grid: Shape, block: Shape, *arguments: object, shared: int = 0, stream: Stream | None = None
) -> None:
    """Start a kernel without waiting for it, and raise LaunchError if CUDA rejects it.

    `arguments` are buffers, NumPy scalars and ctypes values that match the kernel's parameters.
    """
    Launch(kernel, grid, block, arguments, shared).submit(stream)


class Launch:
    """A launch that can be submitted later. It keeps its kernel and buffers alive, and copies its other arguments."""

    def __init__(self, kernel: Kernel, grid: Shape, block: Shape, arguments: Sequence[object], shared: int) -> None:
        self.kernel = kernel
        self._grid, self._block, self._shared = _dim3(grid), _dim3(block), shared
        self._arguments = [_freeze(argument) for argument in arguments]
        caller = sys._getframe(2)  # Past `launch` or `CommandEncoder.launch`.
        self._site = f"{caller.f_code.co_filename}:{caller.f_lineno}"

    def submit(self, stream: Stream | None) -> None:
        values = [
            ctypes.c_void_p(argument.handle) if isinstance(argument, Buffer) else argument
            for argument in self._arguments
        ]
        table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        configuration = (*self._grid, *self._block, self._shared, int(handle_of(stream)))
        ensure_context()
        result = driver.cuLaunchKernel(self.kernel.handle, *configuration, ctypes.addressof(table) if values else 0, 0)
        if not succeeded(result):
            raise self._rejection(result[0])

    def _rejection(self, status: Any) -> LaunchError:
        configuration = f"{self._grid}, {self._block}, {self._shared}"
        error = LaunchError(f"could not launch {self.kernel.name}<<<{configuration}>>> at {self._site}", status)
        error.kernel, error.site = self.kernel.name, self._site
        return error


def _dim3(shape: Shape) -> tuple[int, ...]:
    extents = extents_of(shape)
    if not (1 <= len(extents) <= 3 and all(0 <= extent < 2**32 for extent in extents)):
        raise ValueError(f"a grid or block is one to three unsigned 32-bit numbers, not {shape}")
    return (*extents, 1, 1)[:3]


def _freeze(argument: Any) -> Any:
    if isinstance(argument, Buffer):
        return argument
    if not isinstance(argument, _SIZED_VALUES):
        raise TypeError(
            f"a kernel cannot take a {type(argument).__name__}, which has no C type: "
            "pass a buffer, a NumPy scalar such as np.int32(1), or a ctypes value"
        )
    return ctypes.create_string_buffer(argument.tobytes() if isinstance(argument, np.generic) else bytes(argument))
