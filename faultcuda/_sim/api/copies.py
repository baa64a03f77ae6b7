"""Copies and memsets. Each way to spell one is a row that yields the same work."""

from collections.abc import Callable
from math import prod
from typing import Any

from faultcuda._sim.api.streams import uncaptured_stream_for_work
from faultcuda._sim.model.arrays import CudaArray
from faultcuda._sim.model.enums import CopyKind, MemoryType
from faultcuda._sim.model.memory import READ, READ_WRITE, BlockKind
from faultcuda._sim.model.objects import Context
from faultcuda._sim.model.streams import Stream
from faultcuda._sim.model.transfers import Copy, Extent, Fill, PitchedPointer
from faultcuda._sim.status import INVALID_DIRECTION, INVALID_PITCH, INVALID_VALUE, StatusError, require
from faultcuda._sim.table import ApiCall, Struct, api

_NEVER_ASYNC = ("Unaligned", "ArrayToArray", "DtoA", "AtoD", "AtoA")
_LARGEST_STAGED = 16 << 20
_DURING_API_CALL = 2  # CUmemcpySrcAccessOrder


def _checked(call: ApiCall, place: PitchedPointer, extent: Extent, on_device: bool, access: int) -> PitchedPointer:
    address, span = place.address, place.span(extent)
    if call.machine.memory.allows(address, span, access):
        return place
    require(address and not on_device and not place.on_device and span <= getattr(address, "size", span))
    require(not call.machine.memory.find(address))
    return PitchedPointer(address, place.pitch, place.rows, True)


def copy(call: ApiCall, target: PitchedPointer, source: PitchedPointer, extent: Extent, kind: int) -> Copy | None:
    if 0 in extent:
        return None
    require(CopyKind.HOST_TO_HOST <= kind <= CopyKind.DEFAULT, INVALID_DIRECTION)
    target = _checked(call, target, extent, kind in (CopyKind.HOST_TO_DEVICE, CopyKind.DEVICE_TO_DEVICE), READ_WRITE)
    source = _checked(call, source, extent, kind in (CopyKind.DEVICE_TO_HOST, CopyKind.DEVICE_TO_DEVICE), READ)
    return Copy(call.machine.memory, target, source, extent)


def copy_1d(call: ApiCall, target: int, source: int, size: int, kind: int = CopyKind.DEFAULT) -> Copy | None:
    return copy(call, PitchedPointer(target), PitchedPointer(source), (size, 1, 1), kind)


def _one_way(kind: int) -> Callable[..., Copy | None]:
    return lambda call, target, source, size: copy_1d(call, target, source, size, kind)


def _between_devices(call: ApiCall, target: int, to: int, source: int, start: int, size: int) -> Copy | None:
    for owner in (to, start) if size else ():
        require(call.device(owner) if call.runtime else call.get(Context, owner))
    return copy_1d(call, target, source, size, CopyKind.DEVICE_TO_DEVICE)


def _pitched(address: int, pitch: int, width: int, height: int) -> PitchedPointer:
    require(width <= pitch or not height, INVALID_PITCH if height > 1 else INVALID_VALUE)
    return PitchedPointer(address, pitch)


def _copy_2d(call: ApiCall, target: int, to: int, source: int, start: int, width: int, height: int, kind: int) -> Any:
    places = _pitched(target, to, width, height), _pitched(source, start, width, height)
    return copy(call, *places, (width, height, 1), kind)


def _to_array(call: ApiCall, array: int, x: int, y: int, source: int, pitch: int, w: int, h: int, kind: int) -> Any:
    require(kind not in (CopyKind.HOST_TO_HOST, CopyKind.DEVICE_TO_HOST), INVALID_DIRECTION)
    target = call.get(CudaArray, array).place((x, y, 0), (w, h, 1))
    return copy(call, target, _pitched(source, pitch, w, h), (w, h, 1), kind)


def _from_array(call: ApiCall, target: int, pitch: int, array: int, x: int, y: int, w: int, h: int, kind: int) -> Any:
    require(kind not in (CopyKind.HOST_TO_HOST, CopyKind.HOST_TO_DEVICE), INVALID_DIRECTION)
    source = call.get(CudaArray, array).place((x, y, 0), (w, h, 1))
    return copy(call, _pitched(target, pitch, w, h), source, (w, h, 1), kind)


def _between_arrays(call: ApiCall, target: int, x: int, y: int, source: int, u: int, v: int, *rest: int) -> Any:
    width, height, kind = rest
    require(kind in (CopyKind.DEVICE_TO_DEVICE, CopyKind.DEFAULT), INVALID_DIRECTION)
    extent = (width, height, 1)
    places = call.get(CudaArray, target).place((x, y, 0), extent), call.get(CudaArray, source).place((u, v, 0), extent)
    return copy(call, *places, extent, kind)


def _address_in_array(call: ApiCall, array: int, x: int, y: int) -> int:
    """Return the address at which a linear copy starts in an array."""
    return call.get(CudaArray, array).place((x, y, 0), (0, 1, 1)).address


def _run_to_array(call: ApiCall, array: int, x: int, y: int, source: int, size: int, kind: int) -> Any:
    require(kind not in (CopyKind.HOST_TO_HOST, CopyKind.DEVICE_TO_HOST), INVALID_DIRECTION)
    return copy_1d(call, _address_in_array(call, array, x, y), source, size, kind)


def _run_from_array(call: ApiCall, target: int, array: int, x: int, y: int, size: int, kind: int) -> Any:
    require(kind not in (CopyKind.HOST_TO_HOST, CopyKind.HOST_TO_DEVICE), INVALID_DIRECTION)
    return copy_1d(call, target, _address_in_array(call, array, x, y), size, kind)


def _run_between_arrays(call: ApiCall, target: int, x: int, y: int, source: int, u: int, v: int, *rest: int) -> Any:
    size, kind = rest
    require(kind in (CopyKind.DEVICE_TO_DEVICE, CopyKind.DEFAULT), INVALID_DIRECTION)
    return copy_1d(call, _address_in_array(call, target, x, y), _address_in_array(call, source, u, v), size, kind)


def _in_box(address: int, pitch: int, rows: int, corner: Extent, extent: Extent, bad_pitch: int) -> PitchedPointer:
    (x, y, z), (width, height, depth) = corner, extent
    require(x + width <= pitch or height * depth <= 1, bad_pitch)
    require(y + height <= rows or depth <= 1, bad_pitch)
    return PitchedPointer(address and address + (z * rows + y) * pitch + x, pitch, rows)


def _runtime_3d(call: ApiCall, box: Struct) -> Copy | None:
    arrays = {side: call.get(CudaArray, h) for side in ("dst", "src") if (h := getattr(box, f"{side}Array"))}
    element = max((array.element_size for array in arrays.values()), default=1)  # an array's widths count elements
    extent = (box.extent.width * element, box.extent.height, box.extent.depth)

    def place(side: str) -> PitchedPointer:
        at, pointer = getattr(box, f"{side}Pos"), getattr(box, f"{side}Ptr")
        require(bool(pointer.ptr) != (side in arrays))
        if side in arrays:
            return arrays[side].place((at.x * element, at.y, at.z), extent)
        return _in_box(pointer.ptr, pointer.pitch, pointer.ysize, (at.x, at.y, at.z), extent, INVALID_PITCH)

    return copy(call, place("dst"), place("src"), extent, getattr(box, "kind", CopyKind.DEVICE_TO_DEVICE))


def _driver_3d(call: ApiCall, box: Struct) -> Copy | None:
    """Return the work of a CUDA_MEMCPY3D, or of a CUDA_MEMCPY2D, which only lacks the third dimension."""
    extent = (box.WidthInBytes, box.Height, getattr(box, "Depth", 1))

    def place(side: str, access: int) -> PitchedPointer:
        def field(name: str) -> int:
            return getattr(box, side + name, 0)

        memory_type, corner = field("MemoryType"), (field("XInBytes"), field("Y"), field("Z"))
        require(MemoryType.HOST <= memory_type <= MemoryType.UNIFIED)
        if memory_type == MemoryType.ARRAY:
            return call.get(CudaArray, field("Array")).place(corner, extent)
        address = field("Host" if memory_type == MemoryType.HOST else "Device")
        found = _in_box(
            address, field("Pitch") or extent[0], field("Height") or extent[1], corner, extent, INVALID_VALUE
        )
        return _checked(call, found, extent, memory_type == MemoryType.DEVICE, access)

    return None if 0 in extent else Copy(call.machine.memory, place("dst", READ_WRITE), place("src", READ), extent)


def copy_3d(call: ApiCall, box: Struct) -> Copy | None:
    require(box)
    return (_runtime_3d if call.runtime else _driver_3d)(call, box)


def copy_fields(call: ApiCall, work: Copy) -> dict[str, Any]:
    """Return a copy as the fields of a cudaMemcpy3DParms or a CUDA_MEMCPY3D."""
    (width, height, depth), sides = work.extent, {"dst": work.target, "src": work.source}
    in_device = {side: place.on_device for side, place in sides.items()}
    fields: dict[str, Any] = {"WidthInBytes": width, "Height": height, "Depth": depth}
    fields |= {"extent": {"width": width, "height": height, "depth": depth}}
    fields |= {"kind": in_device["dst"] + 2 * in_device["src"]}
    for side, (address, pitch, rows, _) in sides.items():
        fields[f"{side}Ptr"] = {"ptr": int(address), "pitch": pitch, "ysize": rows}
        fields[f"{side}MemoryType"] = MemoryType.DEVICE if in_device[side] else MemoryType.HOST
        fields[side + ("Device" if in_device[side] else "Host")] = int(address)
        fields |= {f"{side}Pitch": pitch, f"{side}Height": rows}
    return fields


def make_fill(call: ApiCall, target: PitchedPointer, value: int, element: int, extent: Extent) -> Fill | None:
    """Return a memset's work, given its width in bytes. As in a capture, its bounds are not checked yet."""
    if 0 in extent:
        return None
    require(extent[1] * extent[2] == 1 or (extent[0] <= target.pitch and target.pitch % element == 0))
    pattern = (value % (1 << 8 * element)).to_bytes(element, "little")
    return Fill(call.machine.memory, target, pattern, extent)


def _fill_1d(element: int) -> Callable[..., Fill | None]:
    return lambda call, target, value, count: make_fill(
        call, PitchedPointer(target), value, element, (count * element, 1, 1)
    )


def _fill_2d(element: int) -> Callable[..., Fill | None]:
    return lambda call, target, pitch, value, w, h: make_fill(
        call, PitchedPointer(target, pitch), value, element, (w * element, h, 1)
    )


def _fill_3d(call: ApiCall, target: Struct, value: int, extent: Struct) -> Fill | None:
    require(extent.depth <= 1 or extent.height <= target.ysize)
    return make_fill(
        call,
        PitchedPointer(target.ptr, target.pitch, target.ysize),
        value,
        1,
        (extent.width, extent.height, extent.depth),
    )


def _leaves_device(work: Copy | Fill, context: Context) -> bool:
    return any(each.block.device is not context.device for each in work.accesses())


def _blocks_host(work: Copy | Fill, stream: Stream, asynchronous: bool) -> bool:
    """Return whether a transfer that could be queued is over when its call returns. Only late streams can tell."""
    blocks = [each.block for each in work.accesses()]
    if not asynchronous:
        return any(block.sync_memops for block in blocks) or _leaves_device(work, stream.context)
    if isinstance(work, Fill):
        return False
    is_host_to_host = all(block.on_host and not block.is_managed for block in blocks)
    return is_host_to_host or (work.source.pageable and prod(work.extent) > _LARGEST_STAGED)


def _submit(call: ApiCall, handle: int, work: Copy | Fill | None, asynchronous: bool) -> None:
    """Queue or perform a transfer, following "API synchronization behavior" in CUDA's documentation."""
    if work is None:
        return
    stream = call.stream_for_work(handle)
    if stream.capture:
        call.submit(stream, work)
        return
    require(not isinstance(work, Fill) or work.fits)
    scheduler = call.machine.scheduler
    ahead = scheduler.ahead_of(stream) if scheduler.busy else ()
    on_device = work.target.on_device and (isinstance(work, Fill) or work.source.on_device)
    late = scheduler.late
    if late and not asynchronous and on_device and _leaves_device(work, stream.context):
        scheduler.catch_up()
    if work.target.pageable or not (asynchronous or on_device) or (late and _blocks_host(work, stream, asynchronous)):
        call.synchronize(stream.context, ahead)
        if late:
            late.performing(work)
        work.perform()
    elif isinstance(work, Fill) or not work.source.pageable:
        scheduler.add(stream, work)
    elif ahead or late:
        work.stage()
        scheduler.add(stream, work)
    else:
        work.perform()  # here and now, so that a bad host pointer fails this call


_IS_UPLOAD: dict[int, bool] = {CopyKind.HOST_TO_DEVICE: True, CopyKind.DEVICE_TO_HOST: False}


def _copied_directly(call: ApiCall, target: int, source: int, size: int, kind: int = CopyKind.DEFAULT) -> bool:
    """Make the commonest copy, between pageable memory and a plain block on an idle device. Return whether it did."""
    machine, memory = call.machine, call.machine.memory
    uploads = _IS_UPLOAD.get(kind)
    if uploads is None or machine.scheduler.busy or machine.captures or machine.pools_to_trim:
        return False
    address, pageable = (target, source) if uploads else (source, target)
    block = memory.find(address)
    if block is None or block.kind != BlockKind.DEVICE or memory.find(pageable) or call.context.device.fault:
        return False
    data = block.bytes[address - block.base :][:size]
    if len(data) < size or size > getattr(pageable, "size", size):
        return False
    if uploads:
        machine.host.read_into(data, pageable)
    else:
        machine.host.write(pageable, data)
    return True


def _declare(names: str, make: Callable[..., Copy | Fill | None]) -> None:
    def checked(call: ApiCall, stream: int, arguments: tuple[Any, ...]) -> Copy | Fill | None:
        call.stream(stream)
        try:
            work = make(call, *arguments)
        except StatusError:
            call.require_health()
            raise
        if work or not call.runtime:  # the runtime does not ask the driver to copy nothing
            call.require_health()
        return work

    def in_legacy_stream(call: ApiCall, *arguments: Any) -> None:
        if not (make is copy_1d and _copied_directly(call, *arguments)):
            _submit(call, 0, checked(call, 0, arguments), False)

    def in_stream(call: ApiCall, *arguments: Any) -> None:
        _submit(call, arguments[-1], checked(call, arguments[-1], arguments[:-1]), True)

    api(names, checks_health=True)(in_legacy_stream)
    asynchronous = (f"{name}Async" for name in names.split() if not name.endswith(_NEVER_ASYNC))
    api(" ".join(asynchronous), checks_health=True)(in_stream)


for _names, _make in {
    "cudaMemcpy cuMemcpy": copy_1d,
    "cuMemcpyHtoD": _one_way(CopyKind.HOST_TO_DEVICE),
    "cuMemcpyDtoH": _one_way(CopyKind.DEVICE_TO_HOST),
    "cuMemcpyDtoD": _one_way(CopyKind.DEVICE_TO_DEVICE),
    "cudaMemcpyPeer cuMemcpyPeer": _between_devices,
    "cudaMemcpy2D": _copy_2d,
    "cudaMemcpy2DToArray": _to_array,
    "cudaMemcpy2DFromArray": _from_array,
    "cuMemcpyHtoA": lambda call, array, x, source, size: _to_array(
        call, array, x, 0, source, size, size, 1, CopyKind.HOST_TO_DEVICE
    ),
    "cuMemcpyAtoH": lambda call, to, array, x, size: _from_array(
        call, to, size, array, x, 0, size, 1, CopyKind.DEVICE_TO_HOST
    ),
    "cuMemcpyDtoA": lambda call, array, x, source, size: _to_array(
        call, array, x, 0, source, size, size, 1, CopyKind.DEVICE_TO_DEVICE
    ),
    "cuMemcpyAtoD": lambda call, to, array, x, size: _from_array(
        call, to, size, array, x, 0, size, 1, CopyKind.DEVICE_TO_DEVICE
    ),
    "cuMemcpyAtoA": lambda call, to, x, start, u, size: _between_arrays(
        call, to, x, 0, start, u, 0, size, 1, CopyKind.DEVICE_TO_DEVICE
    ),
    "cudaMemcpy2DArrayToArray": _between_arrays,
    "cudaMemcpyToArray": _run_to_array,
    "cudaMemcpyFromArray": _run_from_array,
    "cudaMemcpyArrayToArray": _run_between_arrays,
    "cudaMemcpy3D cudaMemcpy3DPeer cuMemcpy2D cuMemcpy2DUnaligned cuMemcpy3D cuMemcpy3DPeer": copy_3d,
    "cudaMemset cuMemsetD8": _fill_1d(1),
    "cuMemsetD16": _fill_1d(2),
    "cuMemsetD32": _fill_1d(4),
    "cudaMemset2D cuMemsetD2D8": _fill_2d(1),
    "cuMemsetD2D16": _fill_2d(2),
    "cuMemsetD2D32": _fill_2d(4),
    "cudaMemset3D": _fill_3d,
}.items():
    _declare(_names, _make)  # type: ignore[arg-type]


@api("cudaMemcpyBatchAsync cuMemcpyBatchAsync")
def copy_batch(call: ApiCall, targets: list[int], sources: list[int], sizes: list[int], count: int, *rest: Any) -> None:
    """Queue several copies. Their attributes are hints, but for one that lets the caller reuse a source at once."""
    attributes, *_, stream = rest
    require(count and not uncaptured_stream_for_work(call, stream).is_legacy)
    for work in [copy_1d(call, *each) for each in zip(targets, sources, sizes, strict=True)]:
        _submit(call, stream, work, True)
    if any(each.srcAccessOrder == _DURING_API_CALL for each in attributes or ()):
        call.machine.scheduler.catch_up()
