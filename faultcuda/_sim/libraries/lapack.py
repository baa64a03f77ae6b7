"""Factorizations and solves on arrays, in place. SciPy is slow to import, so each imports it only when it is needed."""

from typing import Any

import numpy as np

from faultcuda._sim.libraries.precisions import Array


def function_for(name: str, like: Array) -> Any:
    """Return LAPACK's or else BLAS's function in the array's precision."""
    from scipy.linalg import blas, lapack

    letter = {"f": "s", "d": "d", "F": "c", "D": "z"}[like.dtype.char]
    return getattr(lapack, letter + name, None) or getattr(blas, letter + name)


def triangle(matrix: Array, is_upper: bool) -> Array:
    return np.triu(matrix) if is_upper else np.tril(matrix)


def with_unit_diagonal(matrix: Array, is_unit: bool) -> Array:
    if is_unit:
        np.fill_diagonal(matrix, 1)
    return matrix


def mirrored(half: Array, is_hermitian: bool) -> Array:
    """Return the whole matrix that a triangle stands for."""
    whole = half + (half.conj().T if is_hermitian else half.T)
    np.fill_diagonal(whole, half.diagonal().real if is_hermitian else half.diagonal())
    return whole


def store_triangle(target: Array, values: Array, is_upper: bool) -> None:
    np.copyto(target, values, where=triangle(np.ones(target.shape, bool), is_upper), casting="unsafe")


def operated(matrix: Array, operation: int) -> Array:
    """Apply a `cublasOperation_t`."""
    return matrix if not operation else matrix.T if operation == 1 else matrix.conj().T


def solve_triangular(
    matrix: Array, sides: Array, is_upper: bool, operation: int, is_unit: bool, on_right: bool
) -> Array:
    if not sides.size:
        return sides
    options = {"side": on_right, "lower": not is_upper, "trans_a": operation, "diag": is_unit}
    return np.asarray(function_for("trsm", sides)(1, matrix, sides, **options))


def lu(matrix: Array, pivots: Array | None, info: Array) -> None:
    """With no `pivots`, no rows are exchanged."""
    info[...] = 0
    if matrix.size and pivots is not None:
        matrix[...], rows, info[...] = function_for("getrf", matrix)(matrix)
        pivots[...] = rows + 1
        return
    for step in range(min(matrix.shape)):
        if not matrix[step, step]:
            info[...] = info or step + 1
            continue
        matrix[step + 1 :, step] /= matrix[step, step]
        matrix[step + 1 :, step + 1 :] -= np.outer(matrix[step + 1 :, step], matrix[step, step + 1 :])


def solve_lu(factors: Array, pivots: Array | None, sides: Array, operation: int) -> None:
    if sides.size:
        # LAPACK would follow a pivot that was never written out of the array.
        rows = np.arange(len(factors)) if pivots is None else np.clip(pivots - 1, 0, len(factors) - 1)
        sides[...] = function_for("getrs", sides)(factors, rows, sides, trans=operation)[0]


def qr(matrix: Array, scales: Array) -> None:
    if matrix.size:
        matrix[...], scales[...] = function_for("geqrf", matrix)(matrix)[:2]
