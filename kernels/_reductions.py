"""Sums, extremes and traces."""

import builtins
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faultcuda.raii import CommandEncoder, DeviceBuffer

from ._device import THREADS, instantiate, launcher
from ._dtypes import C_TYPES, Array, supported
from ._layout import flatten, pack

Axes = int | Sequence[int] | None


def sum(array: ArrayLike, axis: Axes = None, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.sum(array, axis)`."""
    return _total("reduce_sum", supported(array), axis, encoder)


def trace(
    array: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, *, encoder: CommandEncoder | None = None
) -> Any:
    """`np.trace(array, offset, axis1, axis2)`."""
    return _total("trace", supported(array).diagonal(offset, axis1, axis2), -1, encoder)


def min(array: ArrayLike, axis: Axes = None, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.min(array, axis)`."""
    return _extreme("reduce_min", supported(array), axis, encoder)


def max(array: ArrayLike, axis: Axes = None, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.max(array, axis)`."""
    return _extreme("reduce_max", supported(array), axis, encoder)


def _total(name: str, array: Array, axis: Axes, encoder: CommandEncoder | None) -> Any:
    dtype = np.empty(0, array.dtype).sum().dtype
    # Single precision is summed in double, which makes up for not summing pairwise as NumPy does.
    wide = np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype
    total = _reduce(name, array, _axes(array, axis), wide, encoder)
    total += wide.type(0)  # NumPy starts from +0, so no sum is -0
    return total.astype(dtype)[()]


def _extreme(name: str, array: Array, axis: Axes, encoder: CommandEncoder | None) -> Any:
    axes = _axes(array, axis)
    if not all(array.shape[axis] for axis in axes):
        raise ValueError(f"an empty axis has no smallest or largest element (the shape is {array.shape})")
    return _reduce(name, array, axes, array.dtype, encoder)[()]


def _axes(array: Array, axis: Axes) -> list[int]:
    if axis is None:
        return list(range(array.ndim))
    axes = [operator.index(each) for each in (axis if isinstance(axis, Sequence) else [axis])]
    np.moveaxis(array, axes, axes)  # NumPy's own errors for an axis that is out of range or repeated.
    return [each % array.ndim for each in axes]


def _reduce(name: str, array: Array, axes: list[int], dtype: np.dtype[Any], encoder: CommandEncoder | None) -> Array:
    memory, layout = flatten(array)
    kept = layout.only([axis for axis in range(array.ndim) if axis not in axes])
    reduced = layout.only(axes)._replace(origin=0)
    if not all(kept.shape):
        return np.empty(kept.shape, dtype)
    length = math.prod(reduced.shape)
    kernel = instantiate("reductions.cu", name, C_TYPES[array.dtype], C_TYPES[dtype])
    with (
        DeviceBuffer.from_array(memory) as source,
        DeviceBuffer.from_array(pack(kept, reduced)) as layouts,
        DeviceBuffer(kept.shape, dtype) as result,
    ):
        with launcher(encoder) as launch:
            launch(kernel, result.size, builtins.min(length, THREADS) or 1, result, source, layouts, np.int64(length))
        return result.download()
