"""The probes' inputs, and their outputs in the form that is recorded."""

from zlib import crc32

import numpy as np

DTYPES = {0: "float32", 1: "float64", 2: "float16", 3: "int8", 4: "complex64", 5: "complex128", 10: "int32"}
"""By `cudaDataType`."""
BFLOAT16 = 14


def sample(name, dtype, length=64):
    """Return the same numbers for a name on any machine. None is near zero, and few are equal."""
    draws = np.array([crc32(f"{name}{index}".encode()) for index in range(2 * length)])
    values = (32 + (draws >> 4) % 64) / 64 * np.where(draws >> 20 & 1, 1, -1)
    kind = np.dtype(dtype).kind
    if kind == "c":
        return (values[:length] + 1j * values[length:]).astype(dtype)
    return (values[:length] * (4 if kind == "i" else 1)).astype(dtype)


def to_bfloat16(values):
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def listed(values):
    """Return plain numbers, with two for a complex one."""
    values = np.ravel(values)
    if values.dtype == np.uint16:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    if values.dtype.kind in "iu":
        return values.tolist()
    flat = np.column_stack([values.real, values.imag]).ravel() if values.dtype.kind == "c" else values
    digits = 8 if flat.itemsize == 8 else 6
    return [float(f"{each:.{digits}g}") if np.isfinite(each) else str(each) for each in flat.tolist()]
