"""Device, pinned and registered memory."""

from typing import Any

from faultcuda._sim.model.graphs import Free
from faultcuda._sim.model.memory import HOST_MEMORY, READ, Block, BlockKind
from faultcuda._sim.model.objects import Context
from faultcuda._sim.sizes import round_up
from faultcuda._sim.status import (
    ALREADY_REGISTERED,
    INVALID_VALUE,
    NOT_REGISTERED,
    OUT_OF_MEMORY,
    StatusError,
    require,
)
from faultcuda._sim.table import ApiCall, Struct, api

FREED_AS_DEVICE_MEMORY = (BlockKind.DEVICE, BlockKind.MANAGED, BlockKind.POOLED, BlockKind.GRAPH)
_PITCH = 512
_PORTABLE, _DEVICE_MAP, _READ_ONLY = 1, 2, 8  # cudaHostAlloc's and cudaHostRegister's flags


def _ready_to_allocate(call: ApiCall) -> Context:
    """Check the device and return the context. `api` cannot do it, since a request for no bytes skips the checks."""
    call.require_health()
    if call.machine.captures:
        call.forbid_during_capture()
    return call.context


@api("cudaMalloc cuMemAlloc", checks_health=True)
def allocate(call: ApiCall, size: int) -> int:
    if call.runtime and not size:
        return 0
    context = _ready_to_allocate(call)
    require(size)
    return call.machine.memory.on_device(BlockKind.DEVICE, size, context.device, context).base


@api("cudaMallocPitch cuMemAllocPitch", unsafe=True, checks_health=True)
def allocate_pitched(call: ApiCall, width: int, height: int, element_size: int = 4) -> tuple[int, int]:
    require(element_size in (4, 8, 16))
    pitch = round_up(width, _PITCH) if height else 0
    require(pitch * height < 1 << 64)
    return allocate(call, pitch * height), pitch


@api("cudaMalloc3D", unsafe=True, checks_health=True)
def allocate_3d(call: ApiCall, extent: Struct) -> dict[str, Any]:
    address, pitch = allocate_pitched(call, extent.width, extent.height * extent.depth)
    return {"ptr": address, "pitch": pitch, "xsize": extent.width, "ysize": extent.height}


def allocation_at(call: ApiCall, address: int, kinds: tuple[BlockKind, ...]) -> Block:
    block = call.machine.memory.blocks.get(address)
    if block is None or block.kind not in kinds or block.freeing:
        raise StatusError(INVALID_VALUE)
    return block


def graph_allocation_at(call: ApiCall, address: int) -> Block:
    """Return what a free node names. It need not be allocated until the node runs."""
    block = call.machine.memory.blocks.get(address)
    if block is None or block.kind != BlockKind.GRAPH:
        raise StatusError(INVALID_VALUE)
    return block


def will_free(call: ApiCall, block: Block) -> None:
    """Note that a stream is to free the block. However late that is, the next allocation can have its memory."""
    block.freeing = True
    if call.machine.scheduler.late and block.kind != BlockKind.GRAPH:
        call.machine.memory.refund(block)


def _free(call: ApiCall, address: int, kinds: tuple[BlockKind, ...]) -> None:
    block = allocation_at(call, address, kinds)
    require(block.live)
    if block.context:
        if len(call.machine.devices) > 1 or call.thread.contexts[-1:] != [block.context]:
            call.machine.scheduler.catch_up()  # other contexts may have it mapped
        call.drain(block.context)
    elif call.machine.scheduler.busy:  # a pool's memory is freed without waiting, though work may still use it
        will_free(call, block)
        call.machine.scheduler.add(call.stream(0), Free(call.machine.memory, block), call.machine.scheduler.all_work())
        return
    call.machine.memory.free(block)


@api("cudaFree cuMemFree", unsafe=True)
def free(call: ApiCall, address: int) -> None:
    if address:
        _free(call, address, FREED_AS_DEVICE_MEMORY)


@api("cudaMemGetInfo cuMemGetInfo")
def information(call: ApiCall) -> tuple[int, int]:
    device = call.context.device
    return device.free, device.total


@api("cudaMallocHost cudaHostAlloc cuMemAllocHost cuMemHostAlloc", checks_health=True)
def allocate_pinned(call: ApiCall, size: int, flags: int = 0) -> int:
    if not size:
        return 0
    context = _ready_to_allocate(call)
    require(flags <= 7)
    require(size <= HOST_MEMORY, OUT_OF_MEMORY)
    block = call.machine.memory.on_host(BlockKind.PINNED, size, context.device, context)
    block.flags = flags & ~_PORTABLE
    return block.base


@api("cudaFreeHost cuMemFreeHost", unsafe=True)
def free_pinned(call: ApiCall, address: int) -> None:
    if address:
        _free(call, address, (BlockKind.PINNED,))


@api("cudaHostRegister cuMemHostRegister", unsafe=True)
def register(call: ApiCall, address: int, size: int, flags: int) -> None:
    context, memory = call.context, call.machine.memory
    require(address and 0 < size <= getattr(address, "size", HOST_MEMORY) and flags <= 15)
    if memory.overlaps(address, size):
        known = memory.find(address)
        raise StatusError(ALREADY_REGISTERED if known is None or known.kind == BlockKind.REGISTERED else INVALID_VALUE)
    view = memory.host.share(address, size, writable=not flags & _READ_ONLY)
    block = memory.add(Block(BlockKind.REGISTERED, int(address), size, context.device, context))
    block.on_host, block.flags = True, flags
    block.use(view)
    if flags & _READ_ONLY:
        block.access = dict.fromkeys(range(len(call.machine.devices)), READ)


@api("cudaHostUnregister cuMemHostUnregister", unsafe=True)
def unregister(call: ApiCall, address: int) -> None:
    require(address)
    require(call.machine.memory.find(address), NOT_REGISTERED)
    _free(call, address, (BlockKind.REGISTERED,))


def _reachable_from_host(call: ApiCall, address: int) -> Block:
    block = call.machine.memory.find(address)
    if block is None or not (block.on_host or block.kind == BlockKind.MAPPED):
        raise StatusError(INVALID_VALUE)
    return block


@api("cudaHostGetDevicePointer cuMemHostGetDevicePointer")
def device_pointer(call: ApiCall, address: int, flags: int) -> int:
    require(call.context and flags == 0 and not _reachable_from_host(call, address).is_managed)
    return int(address)


@api("cudaHostGetFlags cuMemHostGetFlags")
def pinned_flags(call: ApiCall, address: int) -> int:
    return _reachable_from_host(call, address).flags | _DEVICE_MAP
