"""Gather, scatter and permute."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from faultcuda.raii import CommandEncoder, DeviceBuffer

from ._device import THREADS, blocks_for, instantiate, launcher
from ._dtypes import WORDS, Array, supported
from ._layout import Layout, flatten, pack

Indices = Sequence[ArrayLike | slice]


def gather(source: ArrayLike, indices: Indices, *, encoder: CommandEncoder | None = None) -> Array:
    """`source[np.ix_(*indices)]`: a list of indices or a slice for each leading axis. The other axes stay whole."""
    source = supported(source)
    picks = _picks(source.shape, indices)
    shape = _picked_shape(source.shape, picks)
    if not all(shape):
        return np.empty(shape, source.dtype)
    memory, layout = flatten(source)
    contiguous = source.flags.c_contiguous
    selection, lists = _select(layout, picks, contiguous)
    kernel = instantiate("indexing.cu", "gather_contiguous" if contiguous else "gather", WORDS[source.itemsize])
    with (
        DeviceBuffer.from_array(memory) as data,
        DeviceBuffer.from_array(pack(*selection)) as layouts,
        DeviceBuffer.from_array(lists) as picked,
        DeviceBuffer(shape, source.dtype) as result,
    ):
        with launcher(encoder) as launch:
            launch(kernel, blocks_for(result.size), THREADS, result, data, layouts, picked, np.int64(result.size))
        return result.download()


def scatter(target: ArrayLike, indices: Indices, values: ArrayLike, *, encoder: CommandEncoder | None = None) -> Array:
    """A copy of `target` after `copy[np.ix_(*indices)] = values`. Where an index repeats, the last value wins."""
    target = np.asarray(supported(target), order="C")
    supported(values)
    picks = _picks(target.shape, indices)
    values, shape = np.asarray(values, target.dtype), _picked_shape(target.shape, picks)
    while values.ndim > len(shape) and len(values) == 1:  # NumPy's assignment drops such axes too
        values = values[0, ...]
    values = np.broadcast_to(values, shape)
    picks, values = _without_repeats(picks, values)
    if not values.size:
        return target.copy()
    memory, layout = flatten(values)
    contiguous = values.flags.c_contiguous
    selection, lists = _select(flatten(target)[1], picks, contiguous)
    kernel = instantiate("indexing.cu", "scatter_contiguous" if contiguous else "scatter", WORDS[target.itemsize])
    with (
        DeviceBuffer.from_array(memory) as data,
        DeviceBuffer.from_array(pack(*selection, layout)) as layouts,
        DeviceBuffer.from_array(lists) as picked,
        DeviceBuffer.from_array(target) as result,
    ):
        with launcher(encoder) as launch:
            launch(kernel, blocks_for(values.size), THREADS, result, data, layouts, picked, np.int64(values.size))
        return result.download()


def permute(array: ArrayLike, axes: Sequence[int] | None = None, *, encoder: CommandEncoder | None = None) -> Array:
    """`np.transpose(array, axes)`, as a new array in C order."""
    view = supported(array).transpose(axes)
    if not view.size:
        return view.copy()
    memory, layout = flatten(view)
    kernel = instantiate("indexing.cu", "permute", WORDS[view.itemsize])
    with (
        DeviceBuffer.from_array(memory) as data,
        DeviceBuffer.from_array(pack(layout)) as layouts,
        DeviceBuffer(view.shape, view.dtype) as result,
    ):
        with launcher(encoder) as launch:
            launch(kernel, blocks_for(result.size), THREADS, result, data, layouts, np.int64(result.size))
        return result.download()


def _picks(shape: tuple[int, ...], indices: Indices) -> list[Array]:
    if len(indices) > len(shape):
        raise IndexError(f"{len(indices)} lists of indices are too many for the shape {shape}")
    return [_axis_picks(index, axis, shape[axis]) for axis, index in enumerate(indices)]


def _axis_picks(index: ArrayLike | slice, axis: int, extent: int) -> Array:
    """One axis's indices, checked and made non-negative."""
    if isinstance(index, slice):
        return np.arange(*index.indices(extent), dtype=np.int64)
    picks = np.asarray(index)
    if picks.ndim != 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise IndexError(f"axis {axis} needs a slice or a flat list of integers, not {picks.shape} {picks.dtype}")
    for bound in (int(picks.min()), int(picks.max())) if picks.size else ():
        if not -extent <= bound < extent:
            raise IndexError(f"index {bound} is out of range for axis {axis}, which has {extent} elements")
    return picks.astype(np.int64) % max(extent, 1)


def _picked_shape(shape: tuple[int, ...], picks: list[Array]) -> tuple[int, ...]:
    return (*map(len, picks), *shape[len(picks) :])


def _without_repeats(picks: list[Array], values: Array) -> tuple[list[Array], Array]:
    """Keep each index's last occurrence, since threads that write one element would race."""
    distinct = []
    for axis, pick in enumerate(picks):
        last = np.sort(len(pick) - 1 - np.unique(pick[::-1], return_index=True)[1])
        distinct.append(pick[last])
        if len(last) < len(pick):
            values = values.take(last, axis)
    return distinct, values


def _select(layout: Layout, picks: list[Array], contiguous: bool) -> tuple[list[Layout], Array]:
    """The layouts and the index lists that `locate_in_run` reads if `contiguous`, else `locate_picked`."""
    whole = layout.shape[len(picks) :]
    if contiguous:
        run = [Layout([math.prod(whole)], [1])]
    else:
        run, picks = [], [*picks, *map(np.arange, whole)]
    picked = Layout([*map(len, picks)], layout.strides[: len(picks)], layout.origin)
    return [picked, *run], np.concatenate([np.empty(0, np.int64), *reversed(picks)])
