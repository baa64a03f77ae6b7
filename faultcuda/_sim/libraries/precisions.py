"""The types of elements, by the names that C's declarations and `cudaDataType` give them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultcuda._errors import Unmodelled

Array = NDArray[Any]


class Precision(NamedTuple):
    stored: np.dtype[Any]
    is_bfloat16: bool = False
    """NumPy lacks it. It is the upper half of a float."""

    @property
    def is_complex(self) -> bool:
        return self.stored.kind == "c"

    def decode(self, stored: Array) -> Array:
        """Return the array itself, unless it has to be converted."""
        return np.array(stored.astype(np.uint32) << 16).view(np.float32) if self.is_bfloat16 else stored

    def encode(self, values: Array, stored: Array) -> None:
        if self.is_bfloat16:
            bits = values.view(np.uint32)
            stored[...] = np.where(np.isnan(values), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


_ROWS = [
    ("float32", 0, "float", "cufftReal"),
    ("float64", 1, "double", "cufftDoubleReal"),
    ("complex64", 4, "cuComplex", "cufftComplex"),
    ("complex128", 5, "cuDoubleComplex", "cufftDoubleComplex"),
    ("float16", 2, "__half"),
    ("bfloat16", 14, "__nv_bfloat16"),
    ("int8", 3, "signed char"),
    ("uint8", 8),
    ("int32", 10, "int", "cusolver_int_t"),
    ("uint32", 12, "unsigned int"),
    ("int64", 24, "int64_t", "long long int"),
    ("uint64", 26, "unsigned long long", "size_t"),
]
"""NumPy's name, the `cudaDataType`, and C's names."""
_PRECISIONS = {
    key: Precision(np.dtype("uint16"), True) if row[0] == "bfloat16" else Precision(np.dtype(str(row[0])))
    for row in _ROWS
    for key in row
}


def precision(key: object) -> Precision:
    if key not in _PRECISIONS:
        raise Unmodelled(f"The simulator's libraries do not model the data type {key}. Run this on a GPU.")
    return _PRECISIONS[key]


def widened(values: Array) -> Array:
    """Return values in a type that sums can be made in."""
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int32) if values.itemsize < 4 else values
