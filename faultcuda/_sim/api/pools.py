"""Memory pools and stream-ordered allocation."""

from faultcuda._sim.api.memory import FREED_AS_DEVICE_MEMORY, allocation_at
from faultcuda._sim.model.graphs import Allocate, Free
from faultcuda._sim.model.memory import GRAPH, HOST_MEMORY, MANAGED, ON_DEVICE, POOLED, READ, READ_WRITE, Block, Pool
from faultcuda._sim.model.objects import Device
from faultcuda._sim.model.streams import Stream
from faultcuda._sim.status import INVALID_DEVICE, NOT_SUPPORTED, OUT_OF_MEMORY, require
from faultcuda._sim.table import CONTEXT, DRIVER, Call, Struct, api

_KINDS = {1: POOLED, 2: MANAGED}  # by CUmemAllocationType
_MOST_RESERVED, _MOST_USED = 6, 8


def located(call: Call, location: Struct) -> Device | None:
    """The device that a CUmemLocation names, or None for the host."""
    require(location and 0 <= location.type <= 3)
    return _device(call, location.id) if location.type == ON_DEVICE else None


def _device(call: Call, ordinal: int) -> Device:
    require(0 <= ordinal < len(call.machine.devices))  # here a bad one is an invalid value
    return call.device(ordinal)


def _key(call: Call, location: Struct, allocation_type: int) -> tuple[Device | None, str]:
    device = located(call, location)
    require(allocation_type in _KINDS and (location.type or _KINDS[allocation_type] == MANAGED))
    return device, _KINDS[allocation_type]


@api("cudaMemPoolCreate cuMemPoolCreate", needs=CONTEXT, unsafe=True)
def create(call: Call, properties: Struct) -> int:
    require(properties)
    pool = Pool(*_key(call, properties.location, properties.allocType), properties.maxSize)
    return call.machine.add(pool).handle


@api("cudaMemPoolDestroy cuMemPoolDestroy", needs=CONTEXT, unsafe=True)
def destroy(call: Call, handle: int) -> None:
    pool = call.get(Pool, handle)
    require(not pool.is_default)
    call.machine.remove(pool)
    call.machine.current_pools = {key: each for key, each in call.machine.current_pools.items() if each is not pool}


@api("cudaDeviceGetDefaultMemPool cuDeviceGetDefaultMemPool", needs=DRIVER)
def default_of_device(call: Call, ordinal: int) -> int:
    return call.machine.default_pool(call.device(ordinal)).handle


@api("cudaDeviceGetMemPool cuDeviceGetMemPool", needs=DRIVER)
def current_of_device(call: Call, ordinal: int) -> int:
    return call.machine.current_pool(_device(call, ordinal)).handle


@api("cudaDeviceSetMemPool cuDeviceSetMemPool", needs=DRIVER)
def set_of_device(call: Call, ordinal: int, handle: int) -> None:
    device, pool = _device(call, ordinal), call.get(Pool, handle)
    require(pool.device is device)
    call.machine.current_pools[device, POOLED] = pool


@api("cudaMemGetDefaultMemPool cuMemGetDefaultMemPool", needs=DRIVER)
def default_at(call: Call, location: Struct, allocation_type: int) -> int:
    return call.machine.default_pool(*_key(call, location, allocation_type)).handle


@api("cudaMemGetMemPool cuMemGetMemPool", needs=DRIVER)
def current_at(call: Call, location: Struct, allocation_type: int) -> int:
    return call.machine.current_pool(*_key(call, location, allocation_type)).handle


@api("cudaMemSetMemPool cuMemSetMemPool", needs=DRIVER)
def set_at(call: Call, location: Struct, allocation_type: int, handle: int) -> None:
    key, pool = _key(call, location, allocation_type), call.get(Pool, handle)
    require(key == (pool.device, pool.kind))
    call.machine.current_pools[key] = pool


@api("cudaMemPoolGetAttribute cuMemPoolGetAttribute", needs=CONTEXT, unsafe=True)
def attribute(call: Call, handle: int, which: int) -> int:
    pool = call.get(Pool, handle)
    known = pool.settings | {5: pool.reserved, _MOST_RESERVED: pool.most_reserved, 7: pool.used}
    known |= {_MOST_USED: pool.most_used, 9: 1 + (pool.kind == MANAGED), 10: 0, 13: pool.limit, 14: 0}
    known |= {11: pool.device.ordinal, 12: 1} if pool.device else {11: -1, 12: 2}
    require(which in known)
    return known[which]


@api("cudaMemPoolSetAttribute cuMemPoolSetAttribute", needs=CONTEXT, unsafe=True)
def set_attribute(call: Call, handle: int, which: int, value: int) -> None:
    pool = call.get(Pool, handle)
    require(which in pool.settings or (which in (_MOST_RESERVED, _MOST_USED) and value == 0))
    if which == _MOST_RESERVED:
        pool.most_reserved = pool.reserved
    elif which == _MOST_USED:
        pool.most_used = pool.used
    else:
        pool.settings[which] = value


@api("cudaMemPoolTrimTo cuMemPoolTrimTo", needs=CONTEXT, unsafe=True)
def trim(call: Call, handle: int, keep: int) -> None:
    call.get(Pool, handle).trim(keep)


@api("cudaMemPoolSetAccess cuMemPoolSetAccess")
def set_access(call: Call, handle: int, descriptions: list[Struct], count: int) -> None:
    pool = call.get(Pool, handle)
    for description in descriptions[:count]:
        require(description.location.type == ON_DEVICE and description.flags in (0, READ, READ_WRITE))
        device = call.device(description.location.id)
        require(description.flags != READ, NOT_SUPPORTED)
        require(device is not pool.device or description.flags == READ_WRITE, INVALID_DEVICE)
        pool.access[device.ordinal] = description.flags


@api("cudaMemPoolGetAccess cuMemPoolGetAccess")
def access(call: Call, handle: int, location: Struct) -> int:
    pool, device = call.get(Pool, handle), located(call, location)
    return pool.access.get(device.ordinal, 0) if device else READ_WRITE * (pool.device is None)


def _stream(call: Call, handle: int) -> Stream:
    stream = call.stream_for_work(handle)
    if not stream.capture:
        call.forbid_during_capture()
    return stream


def graph_allocation(call: Call, device: Device, size: int) -> Allocate:
    require(size <= device.total, OUT_OF_MEMORY)
    block = call.machine.memory.add(Block(GRAPH, call.machine.memory.addresses(size), size, device, None))
    block.live = False
    return Allocate(block, call.machine.default_pool(device, GRAPH))


@api("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync")
def allocate_from(call: Call, size: int, handle: int, stream_handle: int) -> int:
    pool, stream, memory = call.get(Pool, handle), _stream(call, stream_handle), call.machine.memory
    if not size:
        return 0
    device = pool.device or stream.context.device
    if stream.capture:
        call.submit(stream, work := graph_allocation(call, device, size))
        return work.block.base
    require(not pool.limit or pool.used + size <= pool.limit + -pool.limit % Pool.CHUNK, OUT_OF_MEMORY)
    if pool.device and pool.kind == POOLED:
        block = memory.on_device(POOLED, size, device, None)
        block.access = pool.access
    else:
        require(size <= HOST_MEMORY, OUT_OF_MEMORY)
        block = memory.on_host(POOLED, size, device, None)
    block.pool = pool
    pool.grow(size)
    return block.base


@api("cudaMallocAsync cuMemAllocAsync")
def allocate(call: Call, size: int, stream: int) -> int:
    return allocate_from(call, size, call.machine.current_pool(call.stream(stream).context.device).handle, stream)


@api("cudaFreeAsync cuMemFreeAsync")
def free(call: Call, address: int, stream_handle: int) -> None:
    stream = _stream(call, stream_handle)
    if not address:
        return
    block = allocation_at(call, address, (GRAPH,) if stream.capture else FREED_AS_DEVICE_MEMORY)
    require(block.kind != MANAGED, NOT_SUPPORTED)
    block.freeing = not stream.capture
    call.submit(stream, Free(call.machine.memory, block))
    if block.pool:
        call.machine.pools_to_trim.add(block.pool)


@api("cudaDeviceGetGraphMemAttribute cuDeviceGetGraphMemAttribute", needs=DRIVER)
def graph_memory(call: Call, ordinal: int, which: int) -> int:
    """What is reserved counts as used. The odd attributes are the high-water marks."""
    pool = call.machine.default_pool(call.device(ordinal), GRAPH)
    require(0 <= which <= 3)
    return pool.most_reserved if which % 2 else pool.reserved


@api("cudaDeviceSetGraphMemAttribute cuDeviceSetGraphMemAttribute", needs=DRIVER)
def reset_graph_memory(call: Call, ordinal: int, which: int, value: int) -> None:
    pool = call.machine.default_pool(call.device(ordinal), GRAPH)
    require(which in (1, 3) and value == 0)
    pool.most_reserved = pool.reserved


@api("cudaDeviceGraphMemTrim cuDeviceGraphMemTrim", needs=DRIVER)
def trim_graph_memory(call: Call, ordinal: int) -> None:
    call.machine.default_pool(call.device(ordinal), GRAPH).trim(0)
