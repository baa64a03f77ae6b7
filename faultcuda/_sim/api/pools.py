"""Memory pools and stream-ordered allocation."""

from faultcuda._sim.api.memory import FREED_AS_DEVICE_MEMORY, allocation_at, graph_allocation_at, will_free
from faultcuda._sim.model.enums import AllocationType, GraphMemoryAttribute, LocationType, PoolAttribute
from faultcuda._sim.model.graphs import Allocate, Free
from faultcuda._sim.model.memory import HOST_MEMORY, READ, READ_WRITE, Block, BlockKind, Pool
from faultcuda._sim.model.objects import SimulatedGpu
from faultcuda._sim.model.streams import Stream
from faultcuda._sim.status import INVALID_DEVICE, NOT_SUPPORTED, OUT_OF_MEMORY, require
from faultcuda._sim.table import ApiCall, Needs, Struct, api

_KINDS: dict[int, BlockKind] = {AllocationType.PINNED: BlockKind.POOLED, AllocationType.MANAGED: BlockKind.MANAGED}
_GRAPH_HIGH_WATER_MARKS = (GraphMemoryAttribute.USED_MEM_HIGH, GraphMemoryAttribute.RESERVED_MEM_HIGH)


def device_at(call: ApiCall, location: Struct) -> SimulatedGpu | None:
    """Return the device that a CUmemLocation names, or None for the host."""
    require(location and LocationType.INVALID <= location.type <= LocationType.HOST_NUMA)
    return _device(call, location.id) if location.type == LocationType.DEVICE else None


def _device(call: ApiCall, ordinal: int) -> SimulatedGpu:
    require(0 <= ordinal < len(call.machine.devices))  # here a bad one is an invalid value
    return call.device(ordinal)


def _key(call: ApiCall, location: Struct, allocation_type: int) -> tuple[SimulatedGpu | None, BlockKind]:
    device = device_at(call, location)
    require(allocation_type in _KINDS and (location.type or _KINDS[allocation_type] == BlockKind.MANAGED))
    return device, _KINDS[allocation_type]


@api("cudaMemPoolCreate cuMemPoolCreate", unsafe=True)
def create(call: ApiCall, properties: Struct) -> int:
    require(properties)
    pool = Pool(*_key(call, properties.location, properties.allocType), properties.maxSize)
    return call.machine.add(pool).handle


@api("cudaMemPoolDestroy cuMemPoolDestroy", unsafe=True)
def destroy(call: ApiCall, handle: int) -> None:
    pool = call.get(Pool, handle)
    require(not pool.is_default)
    call.machine.remove(pool)
    call.machine.current_pools = {key: each for key, each in call.machine.current_pools.items() if each is not pool}


@api("cudaDeviceGetDefaultMemPool cuDeviceGetDefaultMemPool", needs=Needs.DRIVER)
def default_of_device(call: ApiCall, ordinal: int) -> int:
    return call.machine.default_pool(call.device(ordinal)).handle


@api("cudaDeviceGetMemPool cuDeviceGetMemPool", needs=Needs.DRIVER)
def current_of_device(call: ApiCall, ordinal: int) -> int:
    return call.machine.current_pool(_device(call, ordinal)).handle


@api("cudaDeviceSetMemPool cuDeviceSetMemPool", needs=Needs.DRIVER)
def set_of_device(call: ApiCall, ordinal: int, handle: int) -> None:
    device, pool = _device(call, ordinal), call.get(Pool, handle)
    require(pool.device is device)
    call.machine.current_pools[device, BlockKind.POOLED] = pool


@api("cudaMemGetDefaultMemPool cuMemGetDefaultMemPool", needs=Needs.DRIVER)
def default_at(call: ApiCall, location: Struct, allocation_type: int) -> int:
    return call.machine.default_pool(*_key(call, location, allocation_type)).handle


@api("cudaMemGetMemPool cuMemGetMemPool", needs=Needs.DRIVER)
def current_at(call: ApiCall, location: Struct, allocation_type: int) -> int:
    return call.machine.current_pool(*_key(call, location, allocation_type)).handle


@api("cudaMemSetMemPool cuMemSetMemPool", needs=Needs.DRIVER)
def set_at(call: ApiCall, location: Struct, allocation_type: int, handle: int) -> None:
    key, pool = _key(call, location, allocation_type), call.get(Pool, handle)
    require(key == (pool.device, pool.kind))
    call.machine.current_pools[key] = pool


@api("cudaMemPoolGetAttribute cuMemPoolGetAttribute", unsafe=True)
def attribute(call: ApiCall, handle: int, which: int) -> int:
    pool = call.get(Pool, handle)
    known = {
        **pool.settings,
        PoolAttribute.RESERVED_MEM_CURRENT: pool.reserved,
        PoolAttribute.RESERVED_MEM_HIGH: pool.most_reserved,
        PoolAttribute.USED_MEM_CURRENT: pool.used,
        PoolAttribute.USED_MEM_HIGH: pool.most_used,
        PoolAttribute.ALLOCATION_TYPE: AllocationType.MANAGED
        if pool.kind == BlockKind.MANAGED
        else AllocationType.PINNED,
        PoolAttribute.EXPORT_HANDLE_TYPES: 0,
        PoolAttribute.LOCATION_ID: pool.device.ordinal if pool.device else -1,
        PoolAttribute.LOCATION_TYPE: LocationType.DEVICE if pool.device else LocationType.HOST,
        PoolAttribute.MAX_POOL_SIZE: pool.limit,
        PoolAttribute.HW_DECOMPRESS_ENABLED: 0,
    }
    require(which in known)
    return known[which]


@api("cudaMemPoolSetAttribute cuMemPoolSetAttribute", unsafe=True)
def set_attribute(call: ApiCall, handle: int, which: int, value: int) -> None:
    pool = call.get(Pool, handle)
    require(
        which in pool.settings
        or (which in (PoolAttribute.RESERVED_MEM_HIGH, PoolAttribute.USED_MEM_HIGH) and value == 0)
    )
    if which == PoolAttribute.RESERVED_MEM_HIGH:
        pool.most_reserved = pool.reserved
    elif which == PoolAttribute.USED_MEM_HIGH:
        pool.most_used = pool.used
    else:
        pool.settings[which] = value


@api("cudaMemPoolTrimTo cuMemPoolTrimTo", unsafe=True)
def trim(call: ApiCall, handle: int, keep: int) -> None:
    call.get(Pool, handle).trim(keep)


@api("cudaMemPoolSetAccess cuMemPoolSetAccess")
def set_access(call: ApiCall, handle: int, descriptions: list[Struct], count: int) -> None:
    pool = call.get(Pool, handle)
    for description in descriptions[:count]:
        require(description.location.type == LocationType.DEVICE and description.flags in (0, READ, READ_WRITE))
        device = call.device(description.location.id)
        require(description.flags != READ, NOT_SUPPORTED)
        require(device is not pool.device or description.flags == READ_WRITE, INVALID_DEVICE)
        pool.access[device.ordinal] = description.flags


@api("cudaMemPoolGetAccess cuMemPoolGetAccess")
def access(call: ApiCall, handle: int, location: Struct) -> int:
    pool, device = call.get(Pool, handle), device_at(call, location)
    return pool.access.get(device.ordinal, 0) if device else READ_WRITE * (pool.device is None)


def _stream(call: ApiCall, handle: int) -> Stream:
    stream = call.stream_for_work(handle)
    if not stream.capture:
        call.forbid_during_capture()
    return stream


def graph_allocation(call: ApiCall, device: SimulatedGpu, size: int) -> Allocate:
    require(size <= device.total, OUT_OF_MEMORY)
    block = call.machine.memory.add(Block(BlockKind.GRAPH, call.machine.memory.addresses(size), size, device, None))
    block.live = False
    return Allocate(block, call.machine.default_pool(device, BlockKind.GRAPH))


@api("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync")
def allocate_from(call: ApiCall, size: int, handle: int, stream_handle: int) -> int:
    pool, stream, memory = call.get(Pool, handle), _stream(call, stream_handle), call.machine.memory
    if not size:
        return 0
    device = pool.device or stream.context.device
    if stream.capture:
        call.submit(stream, work := graph_allocation(call, device, size))
        return work.block.base
    require(not pool.limit or pool.used + size <= pool.limit + -pool.limit % Pool.CHUNK, OUT_OF_MEMORY)
    if pool.device and pool.kind == BlockKind.POOLED:
        block = memory.on_device(BlockKind.POOLED, size, device, None)
        block.access = pool.access
    else:
        require(size <= HOST_MEMORY, OUT_OF_MEMORY)
        block = memory.on_host(BlockKind.POOLED, size, device, None)
    block.pool = pool
    pool.grow(size)
    return block.base


@api("cudaMallocAsync cuMemAllocAsync")
def allocate(call: ApiCall, size: int, stream: int) -> int:
    return allocate_from(call, size, call.machine.current_pool(call.stream(stream).context.device).handle, stream)


@api("cudaFreeAsync cuMemFreeAsync")
def free(call: ApiCall, address: int, stream_handle: int) -> None:
    stream = _stream(call, stream_handle)
    if not address:
        return
    block = (
        graph_allocation_at(call, address) if stream.capture else allocation_at(call, address, FREED_AS_DEVICE_MEMORY)
    )
    require(block.kind != BlockKind.MANAGED, NOT_SUPPORTED)
    if block.pool:
        call.machine.pools_to_trim.add(block.pool)
    if not stream.capture:
        will_free(call, block)
    call.submit(stream, Free(call.machine.memory, block))


@api("cudaDeviceGetGraphMemAttribute cuDeviceGetGraphMemAttribute", needs=Needs.DRIVER)
def graph_memory(call: ApiCall, ordinal: int, which: int) -> int:
    """Return how much memory graphs hold. What is reserved counts as used."""
    pool = call.machine.default_pool(call.device(ordinal), BlockKind.GRAPH)
    require(0 <= which <= max(GraphMemoryAttribute))
    return pool.most_reserved if which in _GRAPH_HIGH_WATER_MARKS else pool.reserved


@api("cudaDeviceSetGraphMemAttribute cuDeviceSetGraphMemAttribute", needs=Needs.DRIVER)
def reset_graph_memory(call: ApiCall, ordinal: int, which: int, value: int) -> None:
    pool = call.machine.default_pool(call.device(ordinal), BlockKind.GRAPH)
    require(which in _GRAPH_HIGH_WATER_MARKS and value == 0)
    pool.most_reserved = pool.reserved


@api("cudaDeviceGraphMemTrim cuDeviceGraphMemTrim", needs=Needs.DRIVER)
def trim_graph_memory(call: ApiCall, ordinal: int) -> None:
    call.machine.default_pool(call.device(ordinal), BlockKind.GRAPH).trim(0)
