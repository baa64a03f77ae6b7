"""cuBLAS's factorizations of many small matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from faultcuda._sim.libraries import lapack
from faultcuda._sim.libraries.calls import LibraryCall, Refusal, routine
from faultcuda._sim.libraries.cublas.common import begin
from faultcuda._sim.libraries.operands import Operand
from faultcuda._sim.libraries.precisions import Array


def _pivots(call: LibraryCall, name: str, writes: bool = False) -> Operand | None:
    return call.vector(name, call.n, writes) if call.arguments[name] else None


@contextmanager
def _info_on_host(call: LibraryCall) -> Iterator[None]:
    """It tells only of a bad argument."""
    call.write("info", 0)
    try:
        yield
    except Refusal as refusal:
        call.write("info", -refusal.position_among(list(call.arguments)))
        raise


@routine(r"cublas[SDCZ]getrfBatched")
def _factorize(call: LibraryCall) -> None:
    queue, a = begin(call), call.matrix("a", call.n, call.n, True)
    queue(lapack.lu, a, _pivots(call, "p", True), call.array("info", (), (), True) if call.info else np.zeros(()))


@routine(r"cublas[SDCZ]getrsBatched")
def _solve(call: LibraryCall) -> None:
    call.require(call.batchcount > 0, error="execution_failed")
    with _info_on_host(call):
        queue, a, b = begin(call), call.matrix("a", call.n, call.n), call.matrix("b", call.n, call.nrhs, True)
    queue(lapack.solve_lu, a, _pivots(call, "ipiv"), b, call.trans)


def _invert_factors(factors: Array, pivots: Array | None, inverse: Array, info: Array) -> None:
    zeros = np.flatnonzero(factors.diagonal() == 0)
    info[...], inverse[...] = zeros[0] + 1 if zeros.size else 0, np.eye(len(inverse))
    lapack.solve_lu(factors, pivots, inverse, 0)


@routine(r"cublas[SDCZ]getriBatched")
def _invert_factorized(call: LibraryCall) -> None:
    queue, a, c = begin(call), call.matrix("a", call.n, call.n), call.matrix("c", call.n, call.n, True)
    queue(_invert_factors, a, _pivots(call, "p"), c, call.array("info", (), (), True))


@routine(r"cublas[SDCZ]matinvBatched")
def _invert(call: LibraryCall) -> None:
    def compute(a: Array, inverse: Array, info: Array) -> None:
        factors, pivots = a.copy(), np.zeros(len(a), np.int32)
        lapack.lu(factors, pivots, info)
        _invert_factors(factors, pivots, inverse, info)

    queue, call.arguments["ldainv"] = begin(call), call.lda_inv
    call.require(call.n <= 32, "n")
    a, inverse = call.matrix("a", call.n, call.n), call.matrix("ainv", call.n, call.n, True)
    queue(compute, a, inverse, call.array("info", (), (), True))


@routine(r"cublas[SDCZ]geqrfBatched")
def _orthogonalize(call: LibraryCall) -> None:
    with _info_on_host(call):
        queue, a = begin(call), call.matrix("a", call.m, call.n, True)
    queue(lapack.qr, a, call.vector("tau", min(call.m, call.n), True))
