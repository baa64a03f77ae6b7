"""What all of cuBLAS's routines begin with: the handle, its pointer mode, and the checks of their arguments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from faultcuda._sim.libraries.calls import LibraryCall
from faultcuda._sim.libraries.handles import handle_of
from faultcuda._sim.libraries.operands import Operand
from faultcuda._sim.libraries.precisions import Array, Precision

_SIZES = ("m", "n", "k", "kl", "ku", "nrhs", "batchcount")


def begin(call: LibraryCall, sizes: tuple[str, ...] = _SIZES) -> Callable[..., None]:
    """Check the call, and return what queues its computation in the handle's stream."""
    handle = handle_of(call)
    call.require_valid_enums_and_sizes(sizes)
    return partial(call.queue, handle.stream)


def scalar(
    call: LibraryCall, name: str, kind: Precision | None = None, shape: tuple[int, ...] = (), on_device: Any = None
) -> Operand | Array:
    """Return an input that lies where the pointer mode says. One on the host is read at once."""
    call.require(call.arguments[name], name)
    if handle_of(call).settings.get("PointerMode") if on_device is None else on_device:
        return replace(call.array(name, shape, (1,) * len(shape), False, kind), batch_stride=0)
    return call.read(name, shape, kind)


def result(call: LibraryCall, name: str, shape: tuple[int, ...] = (), is_input: bool = False) -> Operand | Array:
    kind = call.precision_of(name)
    if handle_of(call).settings.get("PointerMode"):
        call.require(call.arguments[name], name)
        return call.array(name, shape, (1,) * len(shape), True)
    if kind.is_bfloat16:
        raise call.unmodelled("with a bfloat16 result on the host")
    return call.host_output(name, call.read(name, shape) if is_input else np.zeros(shape, kind.stored))


def scaled(factor: Operand | Array, *operands: Operand) -> list[Any]:
    """Return the factor, and what it multiplies. If it is zero, BLAS does not look at that, which may then be null."""
    return [
        factor,
        *(replace(each, factor=factor if isinstance(factor, Operand) else bool(factor)) for each in operands),
    ]


def accumulate(target: Array, alpha: Array, values: Array, beta: Array) -> None:
    """With a `beta` of zero, what the target held does not matter, even if that is not a number."""
    target[...] = alpha * values + beta * target if beta else alpha * values
