"""Managed memory. It never moves here, and advice holds for a whole allocation."""

from typing import Any

from faultcuda._sim.model.memory import HOST_MEMORY, MANAGED, ON_DEVICE, ON_HOST, Block
from faultcuda._sim.status import OUT_OF_MEMORY, require
from faultcuda._sim.table import Call, Struct, api

_NOWHERE, _CPU = -2, -1
_READ_MOSTLY, _PREFERRED, _ACCESSED_BY, _PREFETCHED = 1, 2, 3, 4  # CUmem_range_attribute


@api("cudaMallocManaged cuMemAllocManaged", unsafe=True)
def allocate(call: Call, size: int, flags: int) -> int:
    context = call.context
    if not size:
        require(call.runtime)
        return 0
    require(flags in (1, 2))
    require(size <= context.device.total + HOST_MEMORY, OUT_OF_MEMORY)
    block = call.machine.memory.on_host(MANAGED, size, context.device, context)
    block.sync_memops = True
    return block.base


def _block(call: Call, address: int, size: int) -> Block:
    blocks = call.machine.memory.cover(address, size)
    require(size and blocks and blocks[0].is_managed)
    return blocks[0]


def _advice(call: Call, address: int, size: int) -> dict[int, Any]:
    block = _block(call, address, size)
    block.advice = block.advice or {_READ_MOSTLY: 0, _PREFERRED: _NOWHERE, _ACCESSED_BY: [], _PREFETCHED: _NOWHERE}
    return block.advice


def _processor(call: Call, location: Struct) -> int:
    require(ON_DEVICE <= location.type <= 4)
    return call.device(location.id).ordinal if location.type == ON_DEVICE else _CPU


@api("cudaMemAdvise cuMemAdvise")
def advise(call: Call, address: int, size: int, advice: int, location: Struct) -> None:
    known = _advice(call, address, size)
    require(1 <= advice <= 6)
    require(advice in (1, 2, 4) or location.type != ON_DEVICE or 0 <= location.id < len(call.machine.devices))
    if advice <= 2:
        known[_READ_MOSTLY] = int(advice == 1)
    elif advice <= 4:
        known[_PREFERRED] = _processor(call, location) if advice == 3 else _NOWHERE
    else:
        processors, named = set(known[_ACCESSED_BY]), {_processor(call, location)}
        processors = processors | named if advice == 5 else processors - named
        known[_ACCESSED_BY] = sorted(processors, key=lambda each: (each == _CPU, each))


@api("cudaMemPrefetchAsync cuMemPrefetchAsync")
def prefetch(call: Call, address: int, size: int, location: Struct, flags: int, stream: int) -> None:
    call.stream_for_work(stream)
    require(flags == 0)
    _advice(call, address, size)[_PREFETCHED] = _processor(call, location)


@api("cudaMemRangeGetAttribute cuMemRangeGetAttribute")
def range_attribute(call: Call, data_size: int, attribute: int, address: int, size: int) -> Any:
    known = _advice(call, address, size)
    if attribute == _ACCESSED_BY:
        require(data_size and data_size % 4 == 0)
        return (known[attribute] + [_NOWHERE] * min(data_size // 4, 1024))[: data_size // 4]
    require(data_size == 4 and 1 <= attribute <= 8)
    if attribute in known:
        return known[attribute]
    processor = known[_PREFERRED if attribute <= 6 else _PREFETCHED]
    return {_NOWHERE: 0, _CPU: ON_HOST}.get(processor, ON_DEVICE) if attribute % 2 else processor  # its type, its id


@api("cudaMemRangeGetAttributes cuMemRangeGetAttributes")
def range_attributes(call: Call, sizes: list[int], which: list[int], count: int, address: int, size: int) -> list[Any]:
    return [range_attribute(call, sizes[index], which[index], address, size) for index in range(count)]


@api("cudaStreamAttachMemAsync cuStreamAttachMemAsync")
def attach(call: Call, stream: int, address: int, size: int, flags: int) -> None:
    is_legacy = call.stream_for_work(stream).is_legacy
    block = _block(call, address, 1)
    require(address == block.base and size in (0, block.size) and flags in ((1, 2) if is_legacy else (1, 2, 4)))
