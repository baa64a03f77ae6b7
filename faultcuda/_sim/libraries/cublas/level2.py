"""BLAS on a matrix and vectors. A name's second letter tells how the matrix is stored: banded, packed or in full."""

from collections.abc import Callable

import numpy as np

from faultcuda._sim.libraries import lapack
from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.cublas.common import accumulate, begin, scalar, scaled
from faultcuda._sim.libraries.precisions import Array, widened


def _begin(call: LibraryCall) -> Callable[..., None]:
    queue = begin(call)
    for name in "incx", "incy":
        call.require(call.arguments.get(name, 1), name)
    return queue


def _from_band(band: Array, rows: int, above: int) -> Array:
    """A band has a row for each diagonal, the highest first."""
    diagonal, column = map(np.asarray, np.indices(band.shape))
    row, dense = column + diagonal - above, np.zeros((rows, band.shape[1]), band.dtype)
    inside = (row >= 0) & (row < rows)
    dense[row[inside], column[inside]] = band[inside]
    return dense


class _Triangle:
    """The stored half of the call's square matrix."""

    def __init__(self, call: LibraryCall, storage: str, writes: bool = False) -> None:
        self._size, self._storage, self._is_upper = call.n, storage, bool(call.uplo)
        if storage == "p":
            self.operand = call.vector("ap", call.n * (call.n + 1) // 2, writes)
        else:
            self.operand = call.matrix("a", call.k + 1 if storage == "b" else call.n, call.n, writes)

    def read(self, stored: Array) -> Array:
        if self._storage == "b":
            return _from_band(stored, self._size, len(stored) - 1 if self._is_upper else 0)
        if self._storage == "p":
            dense = np.zeros((self._size, self._size), stored.dtype)
            dense[self._packed_order()] = stored
            return dense
        return lapack.triangle(stored, self._is_upper)

    def write(self, stored: Array, dense: Array) -> None:
        if self._storage == "p":
            stored[...] = dense[self._packed_order()]
        else:
            lapack.store_triangle(stored, dense, self._is_upper)

    def _packed_order(self) -> tuple[Array, Array]:
        columns, rows = (np.tril_indices if self._is_upper else np.triu_indices)(self._size)
        return rows, columns


@routine(r"cublas([SDCZ]|[HT]S[HTS])g(?P<storage>[eb])mv(Strided)?(Batched)?")
def _general_product(call: LibraryCall, storage: str) -> None:
    def compute(alpha: Array, a: Array, x: Array, beta: Array, y: Array) -> None:
        dense = _from_band(a, call.m, call.ku) if storage == "b" else widened(a)
        if dense.size:
            accumulate(y, alpha, lapack.operated(dense, call.trans) @ widened(x), beta)

    queue, lengths = _begin(call), (call.m, call.n) if call.trans else (call.n, call.m)
    a = call.matrix("a", call.kl + call.ku + 1 if storage == "b" else call.m, call.n)
    x, y = call.vector("x", lengths[0]), call.vector("y", lengths[1], True)
    queue(compute, *scaled(scalar(call, "alpha"), a, x), scalar(call, "beta"), y)


@routine(r"cublas[SDCZ](?P<symmetry>[sh])(?P<storage>[yebp])mv")
def _symmetric_product(call: LibraryCall, symmetry: str, storage: str) -> None:
    def compute(alpha: Array, a: Array, x: Array, beta: Array, y: Array) -> None:
        accumulate(y, alpha, lapack.mirrored(half.read(a), symmetry == "h") @ x, beta)

    queue, half = _begin(call), _Triangle(call, storage)
    x, y = call.vector("x", call.n), call.vector("y", call.n, True)
    queue(compute, *scaled(scalar(call, "alpha"), half.operand, x), scalar(call, "beta"), y)


@routine(r"cublas[SDCZ]t(?P<storage>[rbp])(?P<action>mv|sv)")
def _triangular(call: LibraryCall, storage: str, action: str) -> None:
    def compute(a: Array, x: Array) -> None:
        dense = lapack.with_unit_diagonal(half.read(a), call.diag)
        if action == "mv":
            x[...] = lapack.operated(dense, call.trans) @ x
        else:
            x[...] = lapack.solve_triangular(dense, x[:, None], call.uplo, call.trans, False, False)[:, 0]

    queue, half = _begin(call), _Triangle(call, storage)
    queue(compute, half.operand, call.vector("x", call.n, True))


@routine(r"cublas[SDCZ]ger(?P<form>[uc]?)")
def _general_update(call: LibraryCall, form: str) -> None:
    def compute(alpha: Array, x: Array, y: Array, a: Array) -> None:
        a += alpha * np.outer(x, y.conj() if form == "c" else y)

    queue, a = _begin(call), call.matrix("a", call.m, call.n, True)
    queue(compute, *scaled(scalar(call, "alpha"), call.vector("x", call.m), call.vector("y", call.n)), a)


@routine(r"cublas[SDCZ](?P<symmetry>[sh])(?P<storage>[yep])r(?P<twice>2?)")
def _symmetric_update(call: LibraryCall, symmetry: str, storage: str, twice: str) -> None:
    def compute(alpha: Array, x: Array, y: Array, a: Array) -> None:
        transpose = 2 if symmetry == "h" else 1
        change = alpha * x[:, None] * lapack.operated(y[:, None], transpose)
        dense = half.read(a) + change + (lapack.operated(change, transpose) if twice else 0)
        if symmetry == "h":
            np.fill_diagonal(dense, dense.diagonal().real)
        half.write(a, dense)

    queue, half = _begin(call), _Triangle(call, storage, True)
    x, y = call.vector("x", call.n), call.vector("y" if twice else "x", call.n)
    queue(compute, *scaled(scalar(call, "alpha"), x, y), half.operand)


@routine(r"cublas[SDCZ]t(?P<source>[pr])tt[pr]")
def _repack(call: LibraryCall, source: str) -> None:
    queue, given, wanted = begin(call), _Triangle(call, source), _Triangle(call, "r" if source == "p" else "p", True)
    queue(lambda old, new: wanted.write(new, given.read(old)), given.operand, wanted.operand)
