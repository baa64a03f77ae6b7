"""cuFFT: plans of one to three dimensions, real and complex."""

from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from faultcuda._catalog import KINDS
from faultcuda._sim.libraries import handles
from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.handles import Handle, handle_of
from faultcuda._sim.libraries.operands import Operand
from faultcuda._sim.libraries.precisions import Array, Precision, precision

_TYPES = {
    number: tuple(map(precision, names.split()))
    for number, names in {
        0x29: "complex64 complex64",
        0x2A: "float32 complex64",
        0x2C: "complex64 float32",
        0x69: "complex128 complex128",
        0x6A: "float64 complex128",
        0x6C: "complex128 float64",
    }.items()
}
"""The input's and the output's, by `cufftType`."""
_FORWARD, _INVERSE = -1, 1
_SHAPES = "([123]d|Many|Many64)"
_numbers = count(1)


class Side(NamedTuple):
    """The input or the output of a transform."""

    precision: Precision
    embedding: tuple[int, ...]
    """Empty if its elements are contiguous."""
    stride: int
    distance: int


class Transform(NamedTuple):
    sizes: tuple[int, ...]
    batch: int
    source: Side
    target: Side

    @property
    def is_real(self) -> bool:
        return self.source.precision != self.target.precision

    @property
    def work_size(self) -> int:
        return prod(self.sizes) * self.batch * max(each.precision.stored.itemsize for each in self[2:])

    def operand(self, name: str, address: int, side: Side, is_in_place: bool) -> Operand:
        """Half of a real signal's spectrum is enough. In place, each row of the signal has room for that."""
        *outer, last = self.sizes
        half, is_spectrum = last // 2 + 1, self.is_real and side.precision.is_complex
        shape = (*outer, half if is_spectrum else last)
        room = side.embedding or (*outer, 2 * half if self.is_real and is_in_place and not is_spectrum else shape[-1])
        stride, distance = (side.stride, side.distance) if side.embedding else (1, prod(room))
        strides = (distance, *(stride * prod(room[axis + 1 :]) for axis in range(len(room))))
        return Operand(name, address, side.precision, (self.batch, *shape), strides, side is self.target)


def _new_plan(transform: Transform | None) -> Handle:
    plan = Handle(KINDS["cuFFT_plan"], transform=transform)
    plan.handle = next(_numbers)  # It has to fit an int.
    return plan


def _read_transform(call: LibraryCall) -> Transform:
    given = call.arguments
    types = _TYPES.get(call.type) if "type" in given else (precision(call.inputtype), precision(call.outputtype))
    if "type" not in given and types not in _TYPES.values():
        raise call.unmodelled("with these data types")
    call.require(types, error="invalid_type")
    assert types
    if "rank" in given:
        call.require(1 <= call.rank <= 3)
        sizes = tuple(call.read("n", (call.rank,)).tolist())
    else:
        sizes = tuple(given[name] for name in ("nx", "ny", "nz") if name in given)
    call.require(min(*sizes, given.get("batch", 1)) > 0, error="invalid_size")
    sides = [Side(each, (), 1, 0) for each in types]
    if given.get("inembed") and given.get("onembed"):
        call.require(min(call.istride, call.ostride) > 0)
        embeddings = (tuple(call.read(name, (call.rank,)).tolist()) for name in ("inembed", "onembed"))
        sides = list(map(Side, types, embeddings, (call.istride, call.ostride), (call.idist, call.odist)))
    return Transform(sizes, given.get("batch", 1), *sides)


def _write_size(call: LibraryCall, transform: Transform) -> None:
    name = "workarea" if "workarea" in call.arguments else "worksize"
    call.write(name, transform.work_size)


@routine(f"cufft(Create|Plan{_SHAPES})")
def _create(call: LibraryCall) -> None:
    transform = None if call.name == "cufftCreate" else _read_transform(call)
    call.require(not transform or transform.work_size <= call.cuda.context.device.total, error="internal_error")
    handles.create(call, _new_plan(transform))


@routine(f"cufft(Xt)?MakePlan{_SHAPES}")
def _make(call: LibraryCall) -> None:
    plan = handle_of(call)
    call.require(not plan.settings["transform"], error="invalid_plan")
    transform = _read_transform(call)
    if call.worksize:
        _write_size(call, transform)
    plan.settings["transform"] = transform


@routine(f"cufft(Xt)?(?P<action>Estimate|GetSize){_SHAPES}")
def _estimate(call: LibraryCall, action: str) -> None:
    if action == "GetSize":
        handle_of(call)
    _write_size(call, _read_transform(call))


def _transform_of(call: LibraryCall) -> Transform:
    transform: Transform = handle_of(call).settings["transform"]
    call.require(transform, error="invalid_plan")
    return transform


@routine("cufftGetSize")
def _get_size(call: LibraryCall) -> None:
    _write_size(call, _transform_of(call))


@routine("cufftSetWorkArea")
def _set_work_area(call: LibraryCall) -> None:
    handle_of(call).settings["work_area"] = call.workarea


@routine("cufft(XtExec|Exec[CRZD]2[CRZD])")
def _execute(call: LibraryCall) -> None:
    def compute(source: Array, target: Array, work: Array | None) -> None:
        axes = range(1, source.ndim)
        if not np.iscomplexobj(source):
            target[...] = np.fft.rfftn(source, axes=axes)
        elif not np.iscomplexobj(target):
            target[...] = np.fft.irfftn(source, target.shape[1:], axes, norm="forward")
        elif call.direction == _FORWARD:
            target[...] = np.fft.fftn(source, axes=axes)
        else:
            target[...] = np.fft.ifftn(source, axes=axes, norm="forward")

    plan, transform = handle_of(call), _transform_of(call)
    (_, _), (source, source_address), (target, target_address), *_ = call.arguments.items()
    if call.name != "cufftXtExec":
        types = transform.source.precision, transform.target.precision
        call.require(types == (call.precision_of(source), call.precision_of(target)), error="exec_failed")
    call.require(source_address and target_address and (transform.is_real or call.direction in (_FORWARD, _INVERSE)))
    work = None
    if address := plan.settings.get("work_area"):
        work = Operand("workArea", address, precision("uint8"), (transform.work_size,), (1,), True)
    call.require(work or plan.settings.get("AutoAllocation", 1), error="no_workspace")
    is_in_place = source_address == target_address
    operands = (
        transform.operand(source, source_address, transform.source, is_in_place),
        transform.operand(target, target_address, transform.target, is_in_place),
    )
    call.queue(plan.stream, compute, *operands, work)
