"""What a pointer points to."""

from typing import Any

from faultcuda._sim.model.memory import DEVICE, MAPPED, READ_WRITE, Block
from faultcuda._sim.status import INVALID_VALUE, NOT_FOUND, CudaError, require
from faultcuda._sim.table import DRIVER, Call, api

_HOST, _DEVICE, _MANAGED = 1, 2, 3
_HOST_POINTER, _SYNC_MEMOPS, _ORDINAL = 4, 6, 9


def _block(call: Call, address: int, missing: int = INVALID_VALUE) -> Block:
    block = call.machine.memory.find(address)
    if block is None:
        raise CudaError(missing)
    return block


def _attributes(block: Block, address: int) -> dict[int, int]:
    """By CUpointer_attribute."""
    return {
        1: block.context.handle if block.context else 0,
        2: _HOST if block.on_host and not block.is_managed else _DEVICE,
        3: int(address),
        _HOST_POINTER: int(address) if block.on_host else 0,
        _SYNC_MEMOPS: block.sync_memops,
        7: block.serial,
        8: block.is_managed,
        _ORDINAL: block.device.ordinal,
        10: block.kind == DEVICE,
        11: block.base,
        12: block.size,
        13: block.live,
        14: 0,
        15: 0,
        16: block.access.get(block.device.ordinal, 0) if block.kind == MAPPED and block.access else READ_WRITE,
        17: block.pool.handle if block.pool else 0,
        18: block.size,
        19: block.base,
        20: block.serial,
        21: 0,
    }


@api("cudaPointerGetAttributes", needs=DRIVER)
def describe(call: Call, address: int) -> dict[str, Any]:
    block = call.machine.memory.find(address)
    if block is None:
        return {"type": 0, "device": -2, "devicePointer": 0, "hostPointer": int(address)}
    known = _attributes(block, address)
    kind = _MANAGED if block.is_managed else known[2]
    return {"type": kind, "device": known[_ORDINAL], "devicePointer": known[3], "hostPointer": known[_HOST_POINTER]}


@api("cuPointerGetAttribute", needs=DRIVER)
def attribute(call: Call, which: int, address: int) -> int:
    known = _attributes(_block(call, address), address)
    require(which in known and (which != _HOST_POINTER or known[which]))
    return known[which]


@api("cuPointerGetAttributes", needs=DRIVER)
def attributes(call: Call, count: int, which: list[int], address: int) -> list[int]:
    block = call.machine.memory.find(address)
    known = _attributes(block, address) if block else {_HOST_POINTER: int(address)}
    return [known.get(each, 0) for each in which[:count]]


@api("cuPointerSetAttribute", needs=DRIVER)
def set_attribute(call: Call, value: int, which: int, address: int) -> None:
    require(which == _SYNC_MEMOPS)
    _block(call, address).sync_memops = bool(value)


@api("cuMemGetAddressRange")
def address_range(call: Call, address: int) -> tuple[int, int]:
    require(call.context)
    block = _block(call, address, NOT_FOUND)
    return block.base, block.size
