"""cuBLASLt's product, with its descriptors."""

from dataclasses import replace
from enum import IntEnum, IntFlag
from struct import pack

import numpy as np

from faultcuda._catalog import Kind, describe
from faultcuda._sim.libraries import handles
from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.cublas.common import scalar, scaled
from faultcuda._sim.libraries.cublas.level3 import scale_type
from faultcuda._sim.libraries.handles import Handle, handle_of
from faultcuda._sim.libraries.operands import Operand, lent_workspace
from faultcuda._sim.libraries.precisions import Array, precision, widened


class Layout(IntEnum):
    """cublasLtMatrixLayoutAttribute_t."""

    TYPE = 0
    ORDER = 1
    ROWS = 2
    COLUMNS = 3
    LEADING = 4
    BATCH_COUNT = 5
    BATCH_STRIDE = 6


class Product(IntEnum):
    """cublasLtMatmulDescAttributes_t."""

    COMPUTE_TYPE = 0
    SCALE_TYPE = 1
    POINTER_MODE = 2
    TRANSPOSE_A = 3
    TRANSPOSE_B = 4
    EPILOGUE = 7
    BIAS = 8
    BIAS_BATCH_STRIDE = 10
    BIAS_TYPE = 26


class Epilogue(IntFlag):
    DEFAULT = 1
    RELU = 2
    BIAS = 4
    GELU = 32


_DEFAULTS: dict[str, dict[int, int]] = {
    "MatrixLayout": {Layout.BATCH_COUNT: 1},
    "MatmulDesc": {Product.EPILOGUE: Epilogue.DEFAULT, Product.BIAS_TYPE: -1},
    "MatmulPreference": {},
}
_GIVEN_AT_FIRST = {"MatrixLayout": (0, 2, 3, 4), "MatmulDesc": (0, 1), "MatmulPreference": ()}
_WIDE = {"MatrixLayout": {2, 3, 4, 6, 7}, "MatmulDesc": {8, 10, 11, 12, 13, 14, 17, 18, 19, 20, 21, 23, 24, 36, 38}}
"""The attributes that have eight bytes."""
_UNMODELLED = {"MatrixLayout": {7, 8}, "MatmulDesc": {5, 17, 18, 19, 20, 21, 36}}
"""The attributes that change the result, unless they are zero: planes, pointer arrays, a transposed C, and scales."""
_CAPABILITIES = {0: 0, 3: 1, 4: 1}
"""The one algorithm does not split K, takes strided batches, and can put its result elsewhere than in C."""
_DESCRIPTOR = rf"cublasLt(?P<descriptor>{'|'.join(_DEFAULTS)})"


class _Descriptor(Handle):
    def __init__(self, kind: Kind | None, describes: str) -> None:
        super().__init__(kind)
        self.describes = describes


@routine(_DESCRIPTOR + "Create")
def _create(call: LibraryCall, descriptor: str) -> None:
    made = _Descriptor(describe(call.name).acquires, descriptor)
    given = zip(_GIVEN_AT_FIRST[descriptor], list(call.arguments.values())[1:], strict=True)
    made.settings = _DEFAULTS[descriptor] | dict(given)
    handles.create(call, made)


@routine(_DESCRIPTOR + "SetAttribute")
def _set(call: LibraryCall, descriptor: str) -> None:
    settings, size = _settings(call, next(iter(call.arguments)), descriptor), call.sizeinbytes
    is_wide = call.attr in _WIDE.get(descriptor, ())
    call.require(call.buf and (size == 8 if is_wide else 0 < size <= (4 if descriptor in _WIDE else 8)), "sizeinbytes")
    settings[call.attr] = int.from_bytes(call.host.read(call.buf, size), "little", signed=True)


@routine(_DESCRIPTOR + "GetAttribute")
def _get(call: LibraryCall, descriptor: str) -> None:
    value, size = _settings(call, next(iter(call.arguments)), descriptor).get(call.attr, 0), call.sizeinbytes
    if size:
        call.require(size <= 8, "sizeinbytes")
        call.write("buf", pack("q", value)[:size])
    if call.sizewritten:
        call.write("sizewritten", size or (8 if call.attr in _WIDE.get(descriptor, {1}) else 4))


def _settings(call: LibraryCall, parameter: str, describes: str = "MatrixLayout") -> dict[int, int]:
    found = call.get(_Descriptor, parameter)
    call.require(found.describes == describes, parameter)
    return found.settings


def _matrix(call: LibraryCall, name: str, operation: int = 0) -> Operand:
    layout = _settings(call, f"{name}desc")
    order, shape = layout.get(Layout.ORDER, 0), (layout[Layout.ROWS], layout[Layout.COLUMNS])
    if order > 1 or any(map(layout.get, _UNMODELLED["MatrixLayout"])):
        raise call.unmodelled("with a layout other than plain rows or columns")
    call.require(layout[Layout.LEADING] >= shape[order], f"{name}desc")
    strides, kind = (1, layout[Layout.LEADING])[:: -1 if order else 1], precision(layout[Layout.TYPE])
    step, is_conjugated = -1 if operation else 1, operation == 2 and kind.is_complex
    address, batch_stride = call.arguments.get(name, 0), layout.get(Layout.BATCH_STRIDE, 0)
    return Operand(name, address, kind, shape[::step], strides[::step], name == "d", batch_stride, False, is_conjugated)


def _checked_matrices(call: LibraryCall, product: dict[int, int]) -> list[Operand]:
    handle_of(call)
    known = sum(Epilogue)
    if product[Product.EPILOGUE] & ~known or any(map(product.get, _UNMODELLED["MatmulDesc"])):
        raise call.unmodelled("with scales, a gradient or an auxiliary output")
    operations = product.get(Product.TRANSPOSE_A, 0), product.get(Product.TRANSPOSE_B, 0), 0, 0
    a, b, c, d = (_matrix(call, name, operation) for name, operation in zip("abcd", operations, strict=True))
    call.require(a.shape[1] == b.shape[0] and c.shape == d.shape == (a.shape[0], b.shape[1]))
    if d.precision == precision("int8"):
        raise call.unmodelled("with a result of 8 bits")
    scale = scale_type(call, product[Product.COMPUTE_TYPE], a.precision, b.precision, d.precision)
    call.require(scale == precision(product[Product.SCALE_TYPE]), error="not_supported")
    return [a, b, c, d]


@routine(r"cublasLtMatmulAlgoGetHeuristic")
def _suggest(call: LibraryCall) -> None:
    """There is one algorithm, and it needs no workspace."""
    _checked_matrices(call, _settings(call, "operationdesc", "MatmulDesc"))
    call.require(call.requestedalgocount > 0, "requestedalgocount")
    call.write("heuristicresults", pack("64xQif16x", 0, 0, 1))
    call.write("returnalgocount", 1)


@routine(r"cublasLtMatmulAlgoCapGetAttribute")
def _capability(call: LibraryCall) -> None:
    if call.attr not in _CAPABILITIES:
        raise call.unmodelled(f"for the attribute {call.attr}")
    call.require(call.sizeinbytes in (0, 4), "sizeinbytes")
    if call.sizeinbytes:
        call.write("buf", pack("i", _CAPABILITIES[call.attr]))
    if call.sizewritten:
        call.write("sizewritten", 4)


@routine(r"cublasLtMatmul")
def _multiply(call: LibraryCall) -> None:
    def compute(alpha: Array, a: Array, b: Array, beta: Array, c: Array, bias: Array, d: Array, work: Array) -> None:
        values = alpha * (widened(a) @ widened(b)) + (beta * c if beta else 0) + bias
        if epilogue & Epilogue.GELU:
            values = values / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (values + 0.044715 * values**3)))
        d[...] = np.maximum(values, 0) if epilogue & Epilogue.RELU else values

    product = _settings(call, "computedesc", "MatmulDesc")
    a, b, c, d = _checked_matrices(call, product)
    epilogue, mode, kind = product[Product.EPILOGUE], product.get(Product.POINTER_MODE, 0), product[Product.SCALE_TYPE]
    if mode > 1:
        raise call.unmodelled("with a vector for alpha")
    alpha, beta = (scalar(call, name, precision(kind), on_device=mode) for name in ("alpha", "beta"))
    bias: Operand | int = 0
    call.require(bool(product.get(Product.BIAS)) == bool(epilogue & Epilogue.BIAS), "computedesc")
    if epilogue & Epilogue.BIAS:
        stride, own_type = product.get(Product.BIAS_BATCH_STRIDE, 0), product[Product.BIAS_TYPE]
        bias = Operand("bias", product[Product.BIAS], d.precision, (d.shape[0], 1), (1, 1), batch_stride=stride)
        bias = bias if own_type in (-1, 255) else replace(bias, precision=precision(own_type))
    call.require(d.address, "d")
    call.arguments["batchcount"] = _settings(call, "ddesc")[Layout.BATCH_COUNT]
    work = lent_workspace(call.work, call.workspacesizeinbytes)
    call.queue(call.stream, compute, *scaled(alpha, a, b), *scaled(beta, c), bias, d, work)
