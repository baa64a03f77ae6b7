"""The element types, and their names in common.cuh."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

# `load` in arithmetic.cu numbers them in this order.
C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype("bool"): "bool",
    np.dtype("int16"): "i16",
    np.dtype("uint16"): "u16",
    np.dtype("int32"): "i32",
    np.dtype("uint32"): "u32",
    np.dtype("int64"): "i64",
    np.dtype("uint64"): "u64",
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
    np.dtype("complex64"): "Complex<float>",
    np.dtype("complex128"): "Complex<double>",
}
DTYPES = tuple(C_TYPES)

# NumPy's remainder of two bools is int8, which is no input type.
RESULT_TYPES = {**C_TYPES, np.dtype("int8"): "i8"}

# What to move an element as, by its size.
WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "u64", 16: "Complex<u64>"}


def supported(value: ArrayLike) -> Array:
    array = np.asarray(value)
    if array.dtype not in C_TYPES:
        raise TypeError(f"the dtype {array.dtype} is not supported: convert it to one of {', '.join(map(str, DTYPES))}")
    return array
