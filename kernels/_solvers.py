"""Linear systems, by cuSOLVER."""

import ctypes

import numpy as np
from numpy.typing import ArrayLike

from faultcuda.raii import DeviceBuffer, check

from ._cusolver import Solver, call, call_for
from ._dtypes import Array, supported

_LETTERS = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """`np.linalg.solve(a, b)`, for one matrix. Everything is scoped, so a singular matrix leaks nothing."""
    a, b = supported(a), supported(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or not len(a) == a.shape[1] == len(b):
        raise ValueError(f"a must be square, and b have as many rows: their shapes are {a.shape} and {b.shape}")
    dtype = np.result_type(*(each.dtype if each.dtype.kind in "fc" else np.float64 for each in (a, b)))
    if not b.size:
        return b.astype(dtype)
    size, prefix = len(a), f"cusolverDn{_LETTERS[dtype.name]}"
    with (
        Solver() as solver,
        DeviceBuffer.from_array(a.T.astype(dtype)) as factors,
        DeviceBuffer.from_array(b.T.astype(dtype)) as sides,
        DeviceBuffer(size, np.int32) as pivots,
        DeviceBuffer((), np.int32) as info,
    ):
        matrix = solver.handle, size, size, factors.handle, size
        length = check(call_for(ctypes.c_int, f"{prefix}getrf_bufferSize", *matrix), "size the workspace")
        with DeviceBuffer(length, dtype) as workspace:
            check(call(f"{prefix}getrf", *matrix, workspace.handle, pivots.handle, info.handle), "factorize the matrix")
            if info.download():
                raise np.linalg.LinAlgError("the matrix is singular")
        system = solver.handle, 0, size, b.size // size, factors.handle, size, pivots.handle, sides.handle, size
        check(call(f"{prefix}getrs", *system, info.handle), "solve the system")
        return sides.download().T
