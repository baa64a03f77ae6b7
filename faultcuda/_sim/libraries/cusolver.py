"""cuSOLVER's dense routines. One serves the legacy form and the `X` form, whose arguments have the same names."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from faultcuda._sim.libraries import lapack
from faultcuda._sim.libraries.calls import LibraryCall, Refusal, find_routine, routine
from faultcuda._sim.libraries.handles import Handle, handle_of
from faultcuda._sim.libraries.operands import Operand
from faultcuda._sim.libraries.precisions import Array, precision

_ANY = "cusolverDn[SDCZX]"
_SIZES = ("m", "n", "k", "nrhs", "batchcount")
_ALL, _BY_INDEX, _BY_VALUE = 1001, 1002, 1003  # cusolverEigRange_t


def _solver(pattern: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a routine whose `info` also tells which argument it refuses."""

    def register(implementation: Callable[..., None]) -> Callable[..., None]:
        @routine(_ANY + pattern)
        def answer(call: LibraryCall, **parts: str) -> None:
            try:
                implementation(call, **parts)
            except Refusal as refusal:
                if call.info and (value := _info_for(call, refusal)):
                    call.arguments["batchcount"] = 1
                    call.queue(handle_of(call).stream, np.copyto, call.array("info", (), (), True), value)
                raise

        return answer

    return register


def _info_for(call: LibraryCall, refusal: Refusal) -> int:
    """Most `X` forms count as their legacy forms do, and two routines leave out the minus sign."""
    is_as_legacy = re.match("cusolverDnX(ge|po)", call.name)
    counted = [name for name in call.arguments if not (is_as_legacy and re.match("params|datatype", name))]
    return refusal.position_among(counted) * (1 if re.search("potr.Batched", call.name) else -1)


def _workspace_length(call: LibraryCall) -> int:
    """It is below a GPU's, and alike for the routines of one factorization, so what is enough there is enough here."""
    length = max(1, min(call.arguments.get(name, call.n) for name in ("m", "n", "k")))
    return length * 4 if call.name.startswith("cusolverDnX") else length


def _begin(call: LibraryCall) -> Callable[..., None]:
    """Check the call, and return what queues a computation. That gets `info` last, set to zero."""
    handle = handle_of(call)
    call.require_valid_enums_and_sizes(_SIZES)
    call.require(not re.search("(potr.|Xsyev)Batched", call.name) or call.batchcount, "batchcount")

    def queue(compute: Callable[..., None], *arguments: Any, has_one_info: bool = False) -> None:
        def with_info(workspace: Array, *arrays: Any) -> None:
            arrays[-1][...] = 0
            compute(*arrays)

        info = call.array("info", (), (), True) if call.info else np.zeros(())
        info = replace(info, batch_stride=0) if has_one_info and isinstance(info, Operand) else info
        call.queue(handle.stream, with_info, _workspace(call), *arguments, info)

    return queue


def _workspace(call: LibraryCall) -> Operand | None:
    if "work" not in call.arguments or not all(call.arguments.get(name, 1) for name in _SIZES):
        return None
    length, is_bytes = _workspace_length(call), "workspaceinbytesondevice" in call.arguments
    # Only this routine looks at the length that it is told. The others use what they need.
    call.require("gesvdjBatched" not in call.name or call.lwork >= length, "lwork")
    return replace(call.array("work", (length,), (1,), True, precision("uint8") if is_bytes else None), batch_stride=0)


@routine(rf"(?P<name>{_ANY}\w+)_bufferSize")
def _size_workspace(call: LibraryCall, name: str) -> None:
    if not find_routine(name):
        raise call.unmodelled("or the routine that it is for")
    handle_of(call)
    if "lwork" in call.arguments:
        call.write("lwork", _workspace_length(call))
    else:
        call.write("workspaceinbytesondevice", _workspace_length(call))
        call.write("workspaceinbytesonhost", 0)


@routine(r"cusolverDn(SetAdvOptions|X(gesvdj|syevj)Set\w+)")
def _tune(call: LibraryCall) -> None:
    """The results here are sorted, and as exact as any tolerance."""
    call.get(Handle, next(iter(call.arguments)))


@routine(r"cusolverDnX(gesvdj|syevj)Get(?P<what>Residual|Sweeps)")
def _report_on_sweeps(call: LibraryCall, what: str) -> None:
    call.get(Handle, "info")
    call.write(list(call.arguments)[-1], int(what == "Sweeps"))


# LU and Cholesky.


@_solver("getrf")
def _lu(call: LibraryCall) -> None:
    queue, a = _begin(call), call.matrix("a", call.m, call.n, True)
    queue(lapack.lu, a, call.vector("ipiv", min(call.m, call.n), True) if call.ipiv else None)


@routine(_ANY + "getrs")  # It leaves `info` alone when it refuses.
def _solve_lu(call: LibraryCall) -> None:
    def compute(a: Array, pivots: Array | None, b: Array, info: Array) -> None:
        lapack.solve_lu(a, pivots, b, call.trans)

    queue, a, b = _begin(call), call.matrix("a", call.n, call.n), call.matrix("b", call.n, call.nrhs, True)
    queue(compute, a, call.vector("ipiv", call.n) if call.ipiv else None, b)


@_solver(r"(?P<name>potr[fi]|trtri)(Batched)?")
def _in_one_triangle(call: LibraryCall, name: str) -> None:
    def compute(a: Array, info: Array) -> None:
        if a.size:
            options = {"unitdiag": call.diag} if name == "trtri" else {}
            values, found = lapack.function_for(name, a)(a, lower=not call.uplo, **options)
            lapack.store_triangle(a, lapack.with_unit_diagonal(values, options.get("unitdiag", False)), call.uplo)
            if name == "potrf" and (undefined := np.flatnonzero(np.isnan(values.diagonal()))).size:
                found = found or undefined[0] + 1
            info[...] = 0 if name == "potri" else found  # A GPU's potri does not notice a singular factor.

    _begin(call)(compute, call.matrix("a", call.n, call.n, True))


@_solver("potrs(?P<batched>Batched)?")
def _solve_cholesky(call: LibraryCall, batched: str | None) -> None:
    def compute(a: Array, b: Array, info: Array) -> None:
        if b.size:
            b[...] = lapack.function_for("potrs", a)(a, b, lower=not call.uplo)[0]

    queue, a, b = _begin(call), call.matrix("a", call.n, call.n), call.matrix("b", call.n, call.nrhs, True)
    call.require(not batched or call.nrhs == 1, "nrhs")
    queue(compute, a, b, has_one_info=True)


# QR.


@_solver("geqrf")
def _qr(call: LibraryCall) -> None:
    queue, a = _begin(call), call.matrix("a", call.m, call.n, True)
    queue(lambda a, scales, info: lapack.qr(a, scales), a, call.vector("tau", min(call.m, call.n), True))


@_solver("(?P<name>orgqr|ungqr)")
def _make_q(call: LibraryCall, name: str) -> None:
    def compute(a: Array, scales: Array, info: Array) -> None:
        a[...] = lapack.function_for(name, a)(a, scales)[0] if scales.size else np.eye(*a.shape)

    queue = _begin(call)
    call.require(call.n <= call.m, "n")
    call.require(call.k <= call.n, "k")
    queue(compute, call.matrix("a", call.m, call.n, True), call.vector("tau", call.k))


@_solver("(?P<name>ormqr|unmqr)")
def _apply_q(call: LibraryCall, name: str) -> None:
    def compute(a: Array, scales: Array, c: Array, info: Array) -> None:
        operation = "N" if not call.trans else "T" if name == "ormqr" else "C"
        if c.size and scales.size:
            c[...] = lapack.function_for(name, a)("LR"[call.side], operation, a, scales, c, max(c.shape))[0]

    queue, size = _begin(call), call.n if call.side else call.m
    call.require(call.trans in (0, 1 if name == "ormqr" else 2), "trans")
    call.require(call.k <= size, "k")
    queue(compute, call.matrix("a", size, call.k), call.vector("tau", call.k), call.matrix("c", call.m, call.n, True))


# Singular values and eigenvalues.


def _decomposed(decompose: Callable[[Array], Any], matrix: Array, info: Array) -> list[Array]:
    """A matrix that is not finite does not converge, and its results are not numbers."""
    if np.isfinite(matrix).all():
        return list(decompose(matrix))
    info[...] = 1
    return [each * np.nan for each in decompose(np.zeros_like(matrix))]


def _singular_values(a: Array, s: Array, u: Array | None, vt: Array | None, info: Array) -> None:
    is_whole = (u is not None and u.shape[1] > len(s)) or (vt is not None and len(vt) > len(s))
    left, s[...], right = _decomposed(lambda matrix: np.linalg.svd(matrix, full_matrices=is_whole), a, info)
    if u is not None:
        u[...] = left[:, : u.shape[1]]
    if vt is not None:
        vt[...] = right[: len(vt)]


@_solver("gesvd")
def _svd(call: LibraryCall) -> None:
    """A job asks for All the vectors, for Some, for some to Overwrite the matrix, or for None."""
    queue, m, n = _begin(call), call.m, call.n
    left, right = (chr(job & 0xFF).upper() for job in (call.jobu, call.jobvt))
    call.require(left in "ASON", "jobu")
    call.require(right in "ASON" and not left == right == "O", "jobvt")
    call.require(m >= n or not m)
    n = min(m, n)
    a = call.matrix("a", m, n, True)
    u = call.matrix("u", m, m if left == "A" else n, True) if left in "AS" else a if left == "O" else None
    vt = call.matrix("vt" if right in "AS" else "a", n, n, True) if right != "N" else None
    queue(_singular_values, a, call.vector("s", n, True), u, vt)


@_solver("gesvd[jp](?P<batched>Batched)?")
def _svd_with_v(call: LibraryCall, batched: str | None) -> None:
    def compute(a: Array, s: Array, u: Array | None, v: Array | None, info: Array) -> None:
        _singular_values(a, s, u, None if v is None else v.T, info)
        if v is not None:
            np.conjugate(v, out=v)

    queue, least = _begin(call), min(call.m, call.n)
    for name in "mn":
        call.require(not batched or call.arguments[name] <= 32, name)
    a, is_economical = call.matrix("a", call.m, call.n, True), call.arguments.get("econ")
    u, v = (call.matrix(name, size, least if is_economical else size, True) if call.jobz else None
            for name, size in (("u", call.m), ("v", call.n)))  # fmt: skip
    if call.arguments.get("h_err_sigma"):
        call.write("h_err_sigma", 0)
    queue(compute, a, call.vector("s", least, True), u, v)


@_solver("(sy|he)ev(dx?|j|jBatched|Batched)")
def _eigenvalues(call: LibraryCall) -> None:
    def compute(a: Array, w: Array, count: Array, info: Array) -> None:
        values, vectors = _decomposed(np.linalg.eigh, lapack.mirrored(lapack.triangle(a, call.uplo), True), info)
        key = values if chosen == _BY_VALUE else np.arange(1, len(values) + 1)
        wanted = (key > bounds[0]) & (key <= bounds[1])
        count[...], w[: wanted.sum()] = wanted.sum(), values[wanted]
        if call.jobz:
            a[:, : wanted.sum()] = vectors[:, wanted]

    queue, chosen = _begin(call), call.arguments.get("range", _ALL)
    bounds: tuple[Any, ...] = 0, call.n
    call.require(chosen in (_ALL, _BY_INDEX, _BY_VALUE), "range")
    a, w = call.matrix("a", call.n, call.n, True), call.vector("w", call.n, True)
    if chosen == _BY_INDEX:
        call.require(1 <= call.il <= max(1, call.n), "il")
        call.require(min(call.n, call.il) <= call.iu <= call.n, "iu")
        bounds = call.il - 1, call.iu
    elif chosen == _BY_VALUE:
        is_by_address = call.name.startswith("cusolverDnX")
        bounds = tuple(call.read(x, kind=w.precision) if is_by_address else call.arguments[x] for x in ("vl", "vu"))
        call.require(bounds[0] < bounds[1], "vu")
    output = next((name for name in ("meig", "meig64") if name in call.arguments), None)
    count = call.host_output(output, np.zeros((), call.precision_of(output).stored)) if output else np.zeros(())
    queue(compute, a, w, count)
