"""Device, managed and pinned memory, each with a NumPy shape and dtype."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from cuda.bindings import runtime
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._handle import CudaHandle
from ._status import Result, check

Shape = int | Sequence[int]


def extents_of(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))


class Buffer(CudaHandle):
    """Uninitialized memory, whose handle is its address. Zero elements have address 0 and cost no CUDA call."""

    _host_can_reach = True

    def __init__(
        self, shape: Shape, dtype: DTypeLike, allocate: Callable[[int], Result], free: Callable[[int], Result]
    ) -> None:
        self.shape = extents_of(shape)
        self.dtype = np.dtype(dtype)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or self.nbytes > sys.maxsize:
            raise ValueError(f"no buffer can have the shape {self.shape}")
        if self.dtype.hasobject:
            raise TypeError("a buffer cannot hold Python objects")
        address = int(check(allocate(self.nbytes), f"allocate {self.nbytes:,} bytes")) if self.nbytes else 0
        super().__init__(address, lambda address: free(address) if address else (0,))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """`np.asarray(buffer)` is a view that keeps the buffer alive. It must not be used after a `close()`."""
        if not self._host_can_reach:
            raise TypeError("the host cannot read device memory in place: use download() or DeviceBuffer.managed()")
        layout = {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "descr": self.dtype.descr}
        return {**layout, "data": (self.handle, False) if self.nbytes else bytearray()}


class DeviceBuffer(Buffer):
    """Memory on the current device."""

    def __init__(self, shape: Shape, dtype: DTypeLike = np.uint8) -> None:
        self._host_can_reach = False
        super().__init__(shape, dtype, lambda size: runtime.cudaMalloc(size), _free)

    @classmethod
    def managed(cls, shape: Shape, dtype: DTypeLike = np.uint8) -> Self:
        """Memory that the host can use too, through `np.asarray`."""
        buffer = cls.__new__(cls)
        flags = runtime.cudaMemAttachGlobal
        Buffer.__init__(buffer, shape, dtype, lambda size: runtime.cudaMallocManaged(size, flags), _free)
        return buffer

    @classmethod
    def from_array(cls, array: ArrayLike) -> Self:
        """A copy of `array`, in C order."""
        array = np.asarray(array)
        buffer = cls(array.shape, array.dtype)
        try:
            buffer.upload(array)
        except BaseException:
            buffer.close()  # Now: the traceback would keep it for as long as the caller keeps the error.
            raise
        return buffer

    def upload(self, array: NDArray[Any]) -> None:
        """Copy in an array of this shape and dtype, on the default stream."""
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise ValueError(f"a buffer of {self.shape} {self.dtype} cannot take {array.shape} {array.dtype}")
        packed = np.ascontiguousarray(array)
        self._copy(self.handle, packed.ctypes.data, runtime.cudaMemcpyKind.cudaMemcpyHostToDevice)

    def download(self) -> NDArray[Any]:
        """Wait for the default stream, and return a copy of the contents."""
        array = np.empty(self.shape, self.dtype)
        self._copy(array.ctypes.data, self.handle, runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost)
        return array

    def _copy(self, target: int, source: int, kind: Any) -> None:
        if self.nbytes:
            check(runtime.cudaMemcpy(target, source, self.nbytes, kind), f"copy {self.nbytes:,} bytes")


class PinnedBuffer(Buffer):
    """Page-locked host memory, which kernels can use too."""

    def __init__(self, shape: Shape, dtype: DTypeLike = np.uint8) -> None:
        super().__init__(
            shape,
            dtype,
            lambda size: runtime.cudaMallocHost(size),
            lambda address: runtime.cudaFreeHost(address),
        )


def _free(address: int) -> Result:
    result: Result = runtime.cudaFree(address)
    return result
