"""Virtual memory management."""

from typing import Any

from faultcuda._errors import Unmodelled
from faultcuda._sim.model.memory import LARGE_PAGE, MAPPED, ON_DEVICE, READ, READ_WRITE, Block, fresh_bytes
from faultcuda._sim.model.objects import Device, Object
from faultcuda._sim.status import INVALID_VALUE, NOT_SUPPORTED, require
from faultcuda._sim.table import DRIVER, Call, Struct, api


class Physical(Object):
    """It lasts until its handle is released and it is mapped nowhere."""

    missing = INVALID_VALUE

    def __init__(self, device: Device, size: int, handle_types: int) -> None:
        super().__init__()
        device.charge(size)
        self.device = device
        self.bytes = fresh_bytes(size)
        self.handle_types = handle_types
        self.references = 1
        self.mappings = 0

    def drop_if_unused(self, call: Call) -> None:
        if not self.references and not self.mappings:
            self.device.free += len(self.bytes)
            call.machine.remove(self)


def _whole_pages(*sizes: int) -> bool:
    return all(size % LARGE_PAGE == 0 for size in sizes)


@api("cuMemGetAllocationGranularity", needs=DRIVER)
def granularity(call: Call, properties: Struct, option: int) -> int:
    require(properties and option in (0, 1))
    return LARGE_PAGE


@api("cuMemAddressReserve", needs=DRIVER)
def reserve(call: Call, size: int, alignment: int, wanted: int, flags: int) -> int:
    require(size and _whole_pages(size, wanted) and alignment & (alignment - 1) == 0 and flags == 0)
    memory = call.machine.memory
    base = wanted if memory.extends_the_newest(wanted, size) else memory.addresses(size, alignment)
    memory.reserve(base, size)
    return base


@api("cuMemAddressFree", needs=DRIVER)
def free_addresses(call: Call, base: int, size: int) -> None:
    memory = call.machine.memory
    require(memory.reservations.get(base) == size and not memory.overlaps(base, size))
    del memory.reservations[base]


@api("cuMemCreate", needs=DRIVER)
def create(call: Call, size: int, properties: Struct, flags: int) -> int:
    require(size and _whole_pages(size) and properties and properties.type == 1 and flags == 0)
    require(properties.location.type)
    if properties.location.type != ON_DEVICE:
        raise Unmodelled("The simulator does not model cuMemCreate in host memory. Run this on a GPU.")
    physical = Physical(call.device(properties.location.id), size, properties.requestedHandleTypes)
    return call.machine.add(physical).handle


@api("cuMemRelease", needs=DRIVER)
def release(call: Call, handle: int) -> None:
    physical = call.get(Physical, handle)
    require(physical.references)
    physical.references -= 1
    physical.drop_if_unused(call)


@api("cuMemRetainAllocationHandle", needs=DRIVER)
def retain(call: Call, address: int) -> int:
    physical: Physical = _mappings(call, address, 1)[0].physical
    physical.references += 1
    return physical.handle


@api("cuMemGetAllocationPropertiesFromHandle", needs=DRIVER)
def properties_of(call: Call, handle: int) -> dict[str, Any]:
    physical = call.get(Physical, handle)
    location = {"type": ON_DEVICE, "id": physical.device.ordinal}
    return {"type": 1, "requestedHandleTypes": physical.handle_types, "location": location}


def _is_vacant(call: Call, base: int, size: int) -> bool:
    memory = call.machine.memory
    reserved = any(start <= base and base + size <= start + length for start, length in memory.reservations.items())
    return reserved and not memory.overlaps(base, size)


@api("cuMemMap", needs=DRIVER)
def map_memory(call: Call, base: int, size: int, offset: int, handle: int, flags: int) -> None:
    memory, physical = call.machine.memory, call.get(Physical, handle)
    require(size and _whole_pages(base, size) and flags == 0)
    require(offset == 0 and size == len(physical.bytes), NOT_SUPPORTED)
    require(_is_vacant(call, base, size))
    block = memory.add(Block(MAPPED, base, size, physical.device, None))
    block.physical, block.access = physical, {}
    block.use(physical.bytes)
    physical.mappings += 1


def _mappings(call: Call, address: int, size: int) -> list[Block]:
    blocks = call.machine.memory.cover(address, size)
    require(size and blocks and blocks[0].kind == MAPPED)
    return blocks


def _whole_mappings(call: Call, base: int, size: int) -> list[Block]:
    blocks = _mappings(call, base, size)
    require(blocks[0].base == base and sum(block.size for block in blocks) == size)
    return blocks


@api("cuMemUnmap", needs=DRIVER)
def unmap(call: Call, base: int, size: int) -> None:
    for block in [] if size and _is_vacant(call, base, size) else _whole_mappings(call, base, size):
        call.machine.memory.remove(block)
        block.physical.mappings -= 1
        block.physical.drop_if_unused(call)


@api("cuMemSetAccess", needs=DRIVER)
def set_access(call: Call, base: int, size: int, descriptions: list[Struct], count: int) -> None:
    require(count and all(d.location.type == ON_DEVICE and d.flags in (0, READ, READ_WRITE) for d in descriptions))
    granted = {call.device(each.location.id).ordinal: each.flags for each in descriptions}
    for block in _whole_mappings(call, base, size):
        block.access = (block.access or {}) | granted


@api("cuMemGetAccess", needs=DRIVER)
def access(call: Call, location: Struct, address: int) -> int:
    require(location)
    return (_mappings(call, address, 1)[0].access or {}).get(call.device(location.id).ordinal, 0)
