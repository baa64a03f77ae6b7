"""Managed memory. It never moves here, and advice holds for a whole allocation."""

from typing import Any

from faultcuda._sim.model.enums import INVALID_DEVICE_ID, Advice, LocationType, RangeAttribute
from faultcuda._sim.model.memory import HOST_MEMORY, Block, BlockKind
from faultcuda._sim.status import OUT_OF_MEMORY, require
from faultcuda._sim.table import ApiCall, Struct, api

_CPU = -1  # cudaCpuDeviceId
_ATTACH_GLOBAL, _ATTACH_HOST, _ATTACH_SINGLE = 1, 2, 4
_READ_MOSTLY, _PREFERRED = RangeAttribute.READ_MOSTLY, RangeAttribute.PREFERRED_LOCATION
_ACCESSED_BY, _PREFETCHED = RangeAttribute.ACCESSED_BY, RangeAttribute.LAST_PREFETCH_LOCATION
_NAMES_A_LOCATION = (Advice.SET_PREFERRED_LOCATION, Advice.SET_ACCESSED_BY, Advice.UNSET_ACCESSED_BY)
_LOCATION_TYPES = (RangeAttribute.PREFERRED_LOCATION_TYPE, RangeAttribute.LAST_PREFETCH_LOCATION_TYPE)


@api("cudaMallocManaged cuMemAllocManaged", unsafe=True, checks_health=True)
def allocate(call: ApiCall, size: int, flags: int) -> int:
    context = call.context
    if call.runtime and not size:
        return 0
    call.require_health()
    require(size and flags in (_ATTACH_GLOBAL, _ATTACH_HOST))
    require(size <= context.device.total + HOST_MEMORY, OUT_OF_MEMORY)
    block = call.machine.memory.on_host(BlockKind.MANAGED, size, context.device, context)
    block.sync_memops = True
    return block.base


def _block(call: ApiCall, address: int, size: int) -> Block:
    blocks = call.machine.memory.cover(address, size)
    require(size and blocks and blocks[0].is_managed)
    return blocks[0]


def _advice(call: ApiCall, address: int, size: int) -> dict[int, Any]:
    block = _block(call, address, size)
    block.advice = block.advice or {
        _READ_MOSTLY: 0,
        _PREFERRED: INVALID_DEVICE_ID,
        _ACCESSED_BY: [],
        _PREFETCHED: INVALID_DEVICE_ID,
    }
    return block.advice


def _processor(call: ApiCall, location: Struct) -> int:
    require(LocationType.DEVICE <= location.type <= max(LocationType))
    return call.device(location.id).ordinal if location.type == LocationType.DEVICE else _CPU


@api("cudaMemAdvise cuMemAdvise")
def advise(call: ApiCall, address: int, size: int, advice: int, location: Struct) -> None:
    known = _advice(call, address, size)
    require(min(Advice) <= advice <= max(Advice))
    require(
        advice not in _NAMES_A_LOCATION
        or location.type != LocationType.DEVICE
        or 0 <= location.id < len(call.machine.devices)
    )
    if advice in (Advice.SET_READ_MOSTLY, Advice.UNSET_READ_MOSTLY):
        known[_READ_MOSTLY] = int(advice == Advice.SET_READ_MOSTLY)
    elif advice in (Advice.SET_PREFERRED_LOCATION, Advice.UNSET_PREFERRED_LOCATION):
        known[_PREFERRED] = _processor(call, location) if advice == Advice.SET_PREFERRED_LOCATION else INVALID_DEVICE_ID
    else:
        processors, named = set(known[_ACCESSED_BY]), {_processor(call, location)}
        processors = processors | named if advice == Advice.SET_ACCESSED_BY else processors - named
        known[_ACCESSED_BY] = sorted(processors, key=lambda each: (each == _CPU, each))


@api("cudaMemPrefetchAsync cuMemPrefetchAsync")
def prefetch(call: ApiCall, address: int, size: int, location: Struct, flags: int, stream: int) -> None:
    call.stream_for_work(stream)
    require(flags == 0)
    _advice(call, address, size)[_PREFETCHED] = _processor(call, location)


@api("cudaMemRangeGetAttribute cuMemRangeGetAttribute")
def range_attribute(call: ApiCall, data_size: int, attribute: int, address: int, size: int) -> Any:
    known = _advice(call, address, size)
    if attribute == _ACCESSED_BY:
        require(data_size and data_size % 4 == 0)
        return (known[attribute] + [INVALID_DEVICE_ID] * min(data_size // 4, 1024))[: data_size // 4]
    require(data_size == 4 and min(RangeAttribute) <= attribute <= max(RangeAttribute))
    if attribute in known:
        return known[attribute]
    processor = known[_PREFERRED if attribute <= RangeAttribute.PREFERRED_LOCATION_ID else _PREFETCHED]
    location_type = {INVALID_DEVICE_ID: LocationType.INVALID, _CPU: LocationType.HOST}.get(
        processor, LocationType.DEVICE
    )
    return location_type if attribute in _LOCATION_TYPES else processor


@api("cudaMemRangeGetAttributes cuMemRangeGetAttributes")
def range_attributes(
    call: ApiCall, sizes: list[int], which: list[int], count: int, address: int, size: int
) -> list[Any]:
    return [range_attribute(call, sizes[index], which[index], address, size) for index in range(count)]


@api("cudaStreamAttachMemAsync cuStreamAttachMemAsync")
def attach(call: ApiCall, stream: int, address: int, size: int, flags: int) -> None:
    is_legacy = call.stream_for_work(stream).is_legacy
    block = _block(call, address, 1)
    require(address == block.base and size in (0, block.size))
    require(flags in (_ATTACH_GLOBAL, _ATTACH_HOST) or (flags == _ATTACH_SINGLE and not is_legacy))
