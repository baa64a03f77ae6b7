"""Describes strided arrays to the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._dtypes import Array

# A view that skips more than this many elements for each that it uses is packed on the host instead.
_MAX_SPARSENESS = 16


class Layout(NamedTuple):
    """`Layout` of common.cuh. Everything is counted in elements."""

    shape: Sequence[int]
    strides: Sequence[int]
    origin: int = 0

    def only(self, axes: Sequence[int]) -> "Layout":
        return Layout([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes], self.origin)


def flatten(array: Array) -> tuple[Array, Layout]:
    """Return the stretch of memory that `array` views, to be copied as it is, and where its elements lie there."""
    if not array.size:
        return array.ravel(), Layout(array.shape, [0] * array.ndim)
    strides = [stride // array.itemsize for stride in array.strides]
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, strides, strict=True)]
    length = 1 + sum(map(abs, reaches))
    if length > _MAX_SPARSENESS * array.size or any(stride % array.itemsize for stride in array.strides):
        return flatten(array.copy())
    backward = tuple(axis for axis, stride in enumerate(strides) if stride < 0)
    ascending = np.flip(array, backward) if backward else array
    memory = as_strided(ascending, (length,), (array.itemsize,), writeable=False)
    return memory, Layout(array.shape, strides, -sum(reach for reach in reaches if reach < 0))


def pack(*layouts: Layout) -> Array:
    """Lay layouts end to end, as the kernels read them."""
    rows = [
        row for shape, strides, origin in layouts for row in [(len(shape), origin), *zip(shape, strides, strict=True)]
    ]
    return np.array(rows, np.int64)
