"""What a pointer points to."""

from typing import Any

from faultcuda._sim.model.enums import INVALID_DEVICE_ID, MemoryType, PointerAttribute
from faultcuda._sim.model.memory import READ_WRITE, Block, BlockKind
from faultcuda._sim.status import INVALID_VALUE, NOT_FOUND, StatusError, require
from faultcuda._sim.table import ApiCall, Needs, api

_UNREGISTERED, _MANAGED = 0, 3  # cudaMemoryType, which is otherwise as MemoryType


def _block(call: ApiCall, address: int, missing: int = INVALID_VALUE) -> Block:
    block = call.machine.memory.find(address)
    if block is None:
        raise StatusError(missing)
    return block


def _attributes(block: Block, address: int) -> dict[int, int]:
    return {
        PointerAttribute.CONTEXT: block.context.handle if block.context else 0,
        PointerAttribute.MEMORY_TYPE: MemoryType.HOST if block.on_host and not block.is_managed else MemoryType.DEVICE,
        PointerAttribute.DEVICE_POINTER: int(address),
        PointerAttribute.HOST_POINTER: int(address) if block.on_host else 0,
        PointerAttribute.SYNC_MEMOPS: block.sync_memops,
        PointerAttribute.BUFFER_ID: block.serial,
        PointerAttribute.IS_MANAGED: block.is_managed,
        PointerAttribute.DEVICE_ORDINAL: block.device.ordinal,
        PointerAttribute.IS_LEGACY_CUDA_IPC_CAPABLE: block.kind == BlockKind.DEVICE,
        PointerAttribute.RANGE_START_ADDR: block.base,
        PointerAttribute.RANGE_SIZE: block.size,
        PointerAttribute.MAPPED: block.live,
        PointerAttribute.ALLOWED_HANDLE_TYPES: 0,
        PointerAttribute.IS_GPU_DIRECT_RDMA_CAPABLE: 0,
        PointerAttribute.ACCESS_FLAGS: block.access.get(block.device.ordinal, 0)
        if block.kind == BlockKind.MAPPED and block.access
        else READ_WRITE,
        PointerAttribute.MEMPOOL_HANDLE: block.pool.handle if block.pool else 0,
        PointerAttribute.MAPPING_SIZE: block.size,
        PointerAttribute.MAPPING_BASE_ADDR: block.base,
        PointerAttribute.MEMORY_BLOCK_ID: block.serial,
        PointerAttribute.IS_HW_DECOMPRESS_CAPABLE: 0,
    }


@api("cudaPointerGetAttributes", needs=Needs.DRIVER)
def runtime_attributes(call: ApiCall, address: int) -> dict[str, Any]:
    block = call.machine.memory.find(address)
    if block is None:
        return {"type": _UNREGISTERED, "device": INVALID_DEVICE_ID, "devicePointer": 0, "hostPointer": int(address)}
    known = _attributes(block, address)
    kind = _MANAGED if block.is_managed else known[PointerAttribute.MEMORY_TYPE]
    return {
        "type": kind,
        "device": known[PointerAttribute.DEVICE_ORDINAL],
        "devicePointer": known[PointerAttribute.DEVICE_POINTER],
        "hostPointer": known[PointerAttribute.HOST_POINTER],
    }


@api("cuPointerGetAttribute", needs=Needs.DRIVER)
def attribute(call: ApiCall, which: int, address: int) -> int:
    known = _attributes(_block(call, address), address)
    require(which in known and (which != PointerAttribute.HOST_POINTER or known[which]))
    return known[which]


@api("cuPointerGetAttributes", needs=Needs.DRIVER)
def attributes(call: ApiCall, count: int, which: list[int], address: int) -> list[int]:
    block = call.machine.memory.find(address)
    known: dict[int, int] = _attributes(block, address) if block else {PointerAttribute.HOST_POINTER: int(address)}
    return [known.get(each, 0) for each in which[:count]]


@api("cuPointerSetAttribute", needs=Needs.DRIVER)
def set_attribute(call: ApiCall, value: int, which: int, address: int) -> None:
    require(which == PointerAttribute.SYNC_MEMOPS)
    _block(call, address).sync_memops = bool(value)


@api("cuMemGetAddressRange")
def address_range(call: ApiCall, address: int) -> tuple[int, int]:
    require(call.context)
    block = _block(call, address, NOT_FOUND)
    return block.base, block.size
