"""BLAS on matrices, in batches too."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from faultcuda._sim.libraries import lapack
from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.cublas.common import accumulate, begin, scalar, scaled
from faultcuda._sim.libraries.handles import handle_of
from faultcuda._sim.libraries.precisions import Array, Precision, precision, widened

_SCALE_TYPES = {
    number: name
    for name, numbers in {
        "float16": (64, 65, 2),
        "float32": (68, 69, 74, 75, 77, 78, 0, 4),
        "float64": (70, 71, 79, 1, 5),
        "int32": (72, 73, 10),
    }.items()
    for number in numbers
}
"""By `cublasComputeType_t`, or by the `cudaDataType` that older programs give in its place."""
_SUPPORTED = {
    tuple(map(precision, row.split()))
    for row in (
        *("float16 float16 float16", "int32 int8 int32", "float32 float16 float16", "float32 bfloat16 bfloat16"),
        *("float32 int8 float32", "float32 float16 float32", "float32 bfloat16 float32", "float32 float32 float32"),
        *("float64 float64 float64", "complex64 complex64 complex64", "complex128 complex128 complex128"),
    )
}
"""The types of the scalars, of the factors and of the result."""
_WORTH_THREADS = 1 << 27  # multiplications


def scale_type(call: LibraryCall, compute_type: int, a: Precision, b: Precision, c: Precision) -> Precision:
    """Return the type of `alpha` and `beta`, or refuse the combination."""
    call.require(compute_type in _SCALE_TYPES, error="invalid_value" if "Batched" in call.name else "not_supported")
    scale = precision(_SCALE_TYPES[compute_type])
    if c.is_complex:
        scale = precision(np.result_type(scale.stored, np.complex64).name)
    call.require(a == b and (scale, a, c) in _SUPPORTED, error="not_supported")
    return scale


def _multiply(alpha: Array, a: Array, b: Array, beta: Array, c: Array, workspace: Array | None) -> None:
    is_direct = not beta and a.dtype == b.dtype == c.dtype and c.itemsize >= 4
    product = c if is_direct else np.empty(c.shape, np.result_type(widened(a[:0]), widened(b[:0])), order="F")
    _matmul(widened(a), widened(b), product)
    if not is_direct:
        accumulate(c, alpha, product, beta)
    elif alpha != 1:
        c *= alpha


def _matmul(a: Array, b: Array, product: Array) -> None:
    """A command's simulator gives BLAS one thread, to fork sooner. So it shares out a large product itself."""
    cores = len(os.sched_getaffinity(0)) if os.environ.get("OPENBLAS_NUM_THREADS") == "1" else 1
    if cores == 1 or product.size * len(b) < _WORTH_THREADS or np.may_share_memory(a, product):
        np.matmul(b.T, a.T, out=product.T)
        return
    with ThreadPoolExecutor(cores) as pool:
        parts = np.array_split(b.T, cores), np.array_split(product.T, cores)
        list(pool.map(lambda rows, out: np.matmul(rows, a.T, out=out), *parts))


@routine(r"cublas([SDCZH]gemm(3m)?|Gemm)(Strided)?(Batched)?(Ex)?")
def _general_product(call: LibraryCall) -> None:
    queue, c = begin(call), call.matrix("c", call.m, call.n, True)
    a = call.matrix("a", call.m, call.k, operation=call.transa)
    b = call.matrix("b", call.k, call.n, operation=call.transb)
    kind = None
    if "atype" in call.arguments:
        kind = scale_type(call, call.arguments.get("computetype", 0), a.precision, b.precision, c.precision)
    alpha, beta = scalar(call, "alpha", kind), scalar(call, "beta", kind)
    if c.size:
        queue(_multiply, *scaled(alpha, a, b), beta, c, handle_of(call).settings.get("workspace"))


@routine(r"cublas[SDCZ](?P<symmetry>sy|he)mm")
def _symmetric_product(call: LibraryCall, symmetry: str) -> None:
    def compute(alpha: Array, a: Array, b: Array, beta: Array, c: Array) -> None:
        whole = lapack.mirrored(lapack.triangle(a, call.uplo), symmetry == "he")
        accumulate(c, alpha, b @ whole if call.side else whole @ b, beta)

    queue, size = begin(call), call.n if call.side else call.m
    a, b, c = call.matrix("a", size, size), call.matrix("b", call.m, call.n), call.matrix("c", call.m, call.n, True)
    queue(compute, *scaled(scalar(call, "alpha"), a, b), scalar(call, "beta"), c)


@routine(r"cublas[SDCZ](?P<symmetry>sy|he)r(?P<form>k|2k|kx)")
def _symmetric_update(call: LibraryCall, symmetry: str, form: str) -> None:
    def compute(alpha: Array, a: Array, b: Array, beta: Array, c: Array) -> None:
        change = alpha * (a @ lapack.operated(b, transpose))
        whole = change + (lapack.operated(change, transpose) if form == "2k" else 0) + (beta * c if beta else 0)
        if symmetry == "he":
            np.fill_diagonal(whole, whole.diagonal().real)
        lapack.store_triangle(c, whole, call.uplo)

    queue, transpose = begin(call), 2 if symmetry == "he" else 1
    operation = transpose if call.trans else 0
    a, b = (call.matrix(name, call.n, call.k, operation=operation) for name in ("a", "a" if form == "k" else "b"))
    queue(compute, *scaled(scalar(call, "alpha"), a, b), scalar(call, "beta"), call.matrix("c", call.n, call.n, True))


@routine(r"cublas[SDCZ]tr(?P<action>mm|sm)(Batched)?")
def _triangular(call: LibraryCall, action: str) -> None:
    def compute(alpha: Array, a: Array, b: Array, c: Array) -> None:
        if action == "sm":
            c[...] = alpha * lapack.solve_triangular(a, b, call.uplo, call.trans, call.diag, call.side)
            return
        factor = lapack.operated(lapack.with_unit_diagonal(lapack.triangle(a, call.uplo), call.diag), call.trans)
        c[...] = alpha * (b @ factor if call.side else factor @ b)

    queue, size = begin(call), call.n if call.side else call.m
    a, b = call.matrix("a", size, size), call.matrix("b", call.m, call.n)
    queue(compute, scalar(call, "alpha"), a, b, call.matrix("b" if action == "sm" else "c", call.m, call.n, True))


@routine(r"cublas[SDCZ]geam")
def _add(call: LibraryCall) -> None:
    def compute(alpha: Array, a: Array, beta: Array, b: Array, c: Array) -> None:
        c[...] = (alpha * a if alpha else 0) + (beta * b if beta else 0)

    queue, alpha, beta = begin(call), scalar(call, "alpha"), scalar(call, "beta")
    terms = []
    for name, factor, operation in ("a", alpha, call.transa), ("b", beta, call.transb):
        terms += scaled(factor, call.matrix(name, call.m, call.n, operation=operation))
        is_in_place = call.arguments[name] == call.c and terms[-1].factor
        call.require(not is_in_place or (not operation and call.arguments[f"ld{name}"] == call.ldc), name)
    queue(compute, *terms, call.matrix("c", call.m, call.n, True))


@routine(r"cublas[SDCZ]dgmm")
def _scale_by_diagonal(call: LibraryCall) -> None:
    def compute(a: Array, x: Array, c: Array) -> None:
        c[...] = a * (x if call.mode else x[:, None])

    queue, x = begin(call), call.vector("x", call.n if call.mode else call.m)
    queue(compute, call.matrix("a", call.m, call.n), x, call.matrix("c", call.m, call.n, True))
