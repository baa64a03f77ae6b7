"""BLAS on vectors. A length below zero counts as zero."""

import numpy as np

from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.cublas.common import begin, result, scalar, scaled
from faultcuda._sim.libraries.lapack import function_for
from faultcuda._sim.libraries.operands import Operand
from faultcuda._sim.libraries.precisions import Array, precision, widened


def _forward_vector(call: LibraryCall, writes: bool = False) -> Operand:
    """The routines of one vector take it as empty unless its increment is positive."""
    return call.vector("x", call.n if call.incx > 0 else 0, writes)


def _magnitudes(x: Array) -> Array:
    return np.asarray(abs(widened(x).real) + abs(x.imag))


@routine(r"cublas(I[sdcz]a|Ia)(?P<extreme>max|min)(Ex)?")
def _position(call: LibraryCall, extreme: str) -> None:
    def compute(x: Array, position: Array) -> None:
        position[...] = 1 + (np.argmax if extreme == "max" else np.argmin)(_magnitudes(x)) if x.size else 0

    begin(call, ())(compute, _forward_vector(call), result(call, "result"))


@routine(r"cublas((S|D|Sc|Dz)asum|AsumEx)")
def _sum(call: LibraryCall) -> None:
    def compute(x: Array, total: Array) -> None:
        total[...] = _magnitudes(x).sum()

    call.require(call.name != "cublasAsumEx" or not call.precision_of("x").is_complex, error="not_supported")
    begin(call, ())(compute, _forward_vector(call), result(call, "result"))


@routine(r"cublas((S|D|Sc|Dz)nrm2|Nrm2Ex)")
def _norm(call: LibraryCall) -> None:
    def compute(x: Array, norm: Array) -> None:
        norm[...] = np.hypot.reduce(abs(x).astype(np.float64), initial=0)

    begin(call, ())(compute, _forward_vector(call), result(call, "result"))


@routine(r"cublas([SDCZ]d|D)ot(?P<form>[uc]?)(Ex)?")
def _dot(call: LibraryCall, form: str) -> None:
    def compute(x: Array, y: Array, product: Array) -> None:
        product[...] = (np.vdot if form == "c" else np.dot)(widened(x), widened(y))

    begin(call, ())(compute, call.vector("x", call.n), call.vector("y", call.n), result(call, "result"))


@routine(r"cublas([SDCZ]axpy|AxpyEx)")
def _add(call: LibraryCall) -> None:
    def compute(alpha: Array, x: Array, y: Array) -> None:
        y[...] = alpha * widened(x) + y

    begin(call, ())(compute, *scaled(scalar(call, "alpha"), call.vector("x", call.n)), call.vector("y", call.n, True))


@routine(r"cublas(([SDCZ]|Cs|Zd)scal|ScalEx)")
def _scale(call: LibraryCall) -> None:
    def compute(alpha: Array, x: Array) -> None:
        x[...] = alpha * widened(x)

    begin(call, ())(compute, scalar(call, "alpha"), _forward_vector(call, True))


@routine(r"cublas([SDCZ]copy|CopyEx)")
def _copy(call: LibraryCall) -> None:
    begin(call, ())(np.copyto, call.vector("y", call.n, True), call.vector("x", call.n), "unsafe")


@routine(r"cublas([SDCZ]swap|SwapEx)")
def _swap(call: LibraryCall) -> None:
    def compute(x: Array, y: Array) -> None:
        x[...], y[...] = y.copy(), x.copy()

    begin(call, ())(compute, call.vector("x", call.n, True), call.vector("y", call.n, True))


@routine(r"cublas(([SDCZ]|Cs|Zd)rot|RotEx)")
def _rotate(call: LibraryCall) -> None:
    def compute(x: Array, y: Array, cosine: Array, sine: Array) -> None:
        x[...], y[...] = cosine * x + sine * y, cosine * y - np.conj(sine) * x

    vectors = (call.vector(name, call.n, True) for name in "xy")
    kind = precision(call.cstype) if "cstype" in call.arguments else None
    begin(call, ())(compute, *vectors, scalar(call, "c", kind), scalar(call, "s", kind))


@routine(r"cublas[SDCZ]rotg")
def _make_rotation(call: LibraryCall) -> None:
    def compute(a: Array, b: Array, cosine: Array, sine: Array) -> None:
        c, s = function_for("rotg", a)(a, b)
        length = c.real * a + s * b
        if not np.iscomplexobj(a):  # It then holds what the rotation can be rebuilt from.
            b[...] = s if abs(a) > abs(b) or not length else 1 / c if c else 1
        a[...], cosine[...], sine[...] = length, c.real, s

    begin(call, ())(compute, *(result(call, name, is_input=name in "ab") for name in "abcs"))


@routine(r"cublas[SD]rotm")
def _rotate_modified(call: LibraryCall) -> None:
    def compute(x: Array, y: Array, parameters: Array) -> None:
        if x.size:
            x[...], y[...] = function_for("rotm", x)(x.copy(), y.copy(), parameters)

    vectors = (call.vector(name, call.n, True) for name in "xy")
    begin(call, ())(compute, *vectors, scalar(call, "param", shape=(5,)))


@routine(r"cublas[SD]rotmg")
def _make_modified_rotation(call: LibraryCall) -> None:
    def compute(d1: Array, d2: Array, x1: Array, y1: Array, parameters: Array) -> None:
        flag, h11, h21, h12, h22 = found = function_for("rotmg", d1)(d1, d2, x1, y1)
        written = {-2: [0], -1: [0, 1, 2, 3, 4], 0: [0, 2, 3], 1: [0, 1, 4]}[int(flag)]
        parameters[written] = found[written]
        if flag != -2:  # SciPy does not return the new factors, which keep the weighted length of every vector.
            h = np.array({-1: [[h11, h12], [h21, h22]], 0: [[1, h12], [h21, 1]], 1: [[h11, 1], [-1, h22]]}[int(flag)])
            inverse = np.linalg.pinv(h)
            d1[...], d2[...] = (inverse.T @ np.diag([d1, d2]) @ inverse).diagonal()
            x1[...] = h[0] @ [x1, y1]

    changed = (result(call, name, is_input=True) for name in ("d1", "d2", "x1"))
    begin(call, ())(compute, *changed, scalar(call, "y1"), result(call, "param", (5,), is_input=True))
