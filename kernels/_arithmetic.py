"""Elementwise arithmetic, with NumPy's broadcasting and type promotion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faultcuda.raii import CommandEncoder, DeviceBuffer

from ._device import THREADS, blocks_for, instantiate, launcher
from ._dtypes import DTYPES, RESULT_TYPES, Array, supported
from ._layout import flatten, pack


def add(a: ArrayLike, b: ArrayLike, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.add(a, b)`."""
    return _binary("add", np.add, a, b, encoder)


def subtract(a: ArrayLike, b: ArrayLike, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.subtract(a, b)`, which refuses two bools."""
    return _binary("subtract", np.subtract, a, b, encoder)


def multiply(a: ArrayLike, b: ArrayLike, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.multiply(a, b)`."""
    return _binary("multiply", np.multiply, a, b, encoder)


def divide(a: ArrayLike, b: ArrayLike, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.divide(a, b)`: true division, so integers give floats."""
    return _binary("divide", np.divide, a, b, encoder)


def modulo(a: ArrayLike, b: ArrayLike, *, encoder: CommandEncoder | None = None) -> Any:
    """`np.remainder(a, b)`, which takes the sign of `b` and refuses complex numbers."""
    return _binary("modulo", np.remainder, a, b, encoder)


def _binary(name: str, ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, encoder: CommandEncoder | None) -> Any:
    dtype = _result_dtype(ufunc, a, b)
    left, right = np.broadcast_arrays(_operand(a, dtype), _operand(b, dtype))
    if not left.size:
        return np.empty(left.shape, dtype)
    (left_memory, left_layout), (right_memory, right_layout) = flatten(left), flatten(right)
    left_code, right_code = (np.int32(DTYPES.index(operand.dtype)) for operand in (left, right))
    kernel = instantiate("arithmetic.cu", name, RESULT_TYPES[dtype])
    with (
        DeviceBuffer.from_array(left_memory) as left_data,
        DeviceBuffer.from_array(right_memory) as right_data,
        DeviceBuffer.from_array(pack(left_layout, right_layout)) as layouts,
        DeviceBuffer(left.shape, dtype) as result,
    ):
        with launcher(encoder) as launch:
            operands = (left_data, left_code, right_data, right_code, layouts)
            launch(kernel, blocks_for(result.size), THREADS, result, *operands, np.int64(result.size))
        return result.download()[()]


def _is_weak(operand: object) -> bool:
    """A Python number has no dtype of its own, and adopts the result's."""
    return type(operand) in (int, float, complex)


def _result_dtype(ufunc: np.ufunc, *operands: ArrayLike) -> np.dtype[Any]:
    """Ask NumPy, on no data, since its versions promote scalars differently. It refuses what it has no loop for."""
    samples: list[Any] = [operand if _is_weak(operand) else supported(operand) for operand in operands]
    with np.errstate(all="ignore"):
        dtype = np.asarray(ufunc(*(np.empty(0, s.dtype) if np.ndim(s) else s for s in samples))).dtype
    if dtype not in RESULT_TYPES:
        raise TypeError(f"the result would have the dtype {dtype}, which is not supported")
    return dtype


def _operand(operand: ArrayLike, dtype: np.dtype[Any]) -> Array:
    return np.asarray(operand, dtype if _is_weak(operand) and dtype in DTYPES else None)
