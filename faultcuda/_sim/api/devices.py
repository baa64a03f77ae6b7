"""Devices."""

import re
from typing import Any

from cuda.bindings.driver import CUdevice_attribute

from faultcuda._sim.status import INVALID_DEVICE, NOT_INITIALIZED, require
from faultcuda._sim.table import ApiCall, Needs, Struct, api

DEVICE_NAME = b"faultcuda simulator"
UUID_PATTERN = b"faultcuda-sim-%02d"
_ATTRIBUTES = range(1, max(int(CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX), 148))


@api("cuInit", needs=Needs.NOTHING)
def initialize(call: ApiCall, flags: int) -> None:
    require(flags == 0)
    require(not call.machine.is_inherited, NOT_INITIALIZED)
    call.machine.initialized = True


@api("cudaGetDeviceCount cuDeviceGetCount", needs=Needs.DRIVER)
def count(call: ApiCall) -> int:
    return len(call.machine.devices)


@api("cuDeviceGet", needs=Needs.DRIVER)
def get(call: ApiCall, ordinal: int) -> int:
    return call.device(ordinal).ordinal


@api("cudaGetDevice", needs=Needs.DRIVER)
def current(call: ApiCall) -> int:
    return int(call.thread.contexts[-1].device.ordinal if call.thread.contexts else call.thread.device)


@api("cudaSetDevice", needs=Needs.DRIVER)
def make_current(call: ApiCall, ordinal: int) -> None:
    call.thread.contexts[-1:] = [call.device(ordinal).primary_for_runtime()]
    call.thread.device = ordinal


@api("cudaChooseDevice", needs=Needs.DRIVER)
def choose(call: ApiCall, wanted: Struct) -> int:
    require(wanted)
    return 0  # they are all alike


@api("cudaDeviceGetAttribute cuDeviceGetAttribute", needs=Needs.DRIVER)
def attribute(call: ApiCall, number: int, ordinal: int) -> int:
    attributes = call.device(ordinal).attributes
    require(number in _ATTRIBUTES)
    return attributes.get(number, 0)


@api("cudaGetDeviceProperties", needs=Needs.DRIVER)
def properties(call: ApiCall, ordinal: int) -> dict[str, Any]:
    device = call.device(ordinal)
    return device.properties | {"name": DEVICE_NAME, "uuid": uuid(call, ordinal), "totalGlobalMem": device.total}


@api("cuDeviceGetName", needs=Needs.DRIVER)
def name(call: ApiCall, length: int, ordinal: int) -> bytes:
    call.device(ordinal)
    return _in_buffer(DEVICE_NAME, length, b"\0")


def _in_buffer(text: bytes, length: int, padding: bytes = b" ") -> bytes:
    require(length > 0)
    return (text[: length - 1] + b"\0").ljust(length, padding)  # the bindings return their whole buffer


@api("cuDeviceGetUuid", needs=Needs.DRIVER)
def uuid(call: ApiCall, ordinal: int) -> dict[str, Any]:
    return {"bytes": UUID_PATTERN % call.device(ordinal).ordinal}


@api("cuDeviceTotalMem", needs=Needs.DRIVER)
def total_memory(call: ApiCall, ordinal: int) -> int:
    return call.device(ordinal).total


@api("cuDeviceComputeCapability", needs=Needs.DRIVER)
def capability(call: ApiCall, ordinal: int) -> tuple[int, int]:
    return call.device(ordinal).capability


@api("cudaDeviceGetPCIBusId cuDeviceGetPCIBusId", needs=Needs.DRIVER)
def bus_id(call: ApiCall, length: int, ordinal: int) -> bytes:
    return _in_buffer(b"0000:%02X:00.0" % call.device(ordinal).properties["pciBusID"], length)


@api("cudaDeviceGetByPCIBusId cuDeviceGetByPCIBusId", needs=Needs.DRIVER)
def by_bus_id(call: ApiCall, text: bytes) -> int:
    buses = [int(each, 16) for each in re.findall(rb"(?i)^(?:[\da-f]+:)?([\da-f]+):[\da-f]+(?:\.|$)", text)]
    require(buses)
    found = [each.ordinal for each in call.machine.devices if each.properties["pciBusID"] in buses]
    require(found, INVALID_DEVICE)
    return found[0]


@api("cudaDeviceCanAccessPeer cuDeviceCanAccessPeer", needs=Needs.DRIVER)
def can_access_peer(call: ApiCall, ordinal: int, peer: int) -> int:
    return int(call.device(ordinal) is not call.device(peer))


@api("cudaDeviceGetP2PAttribute cuDeviceGetP2PAttribute", needs=Needs.DRIVER)
def peer_attribute(call: ApiCall, number: int, source: int, target: int) -> int:
    require(can_access_peer(call, source, target), INVALID_DEVICE)
    require(1 <= number <= 5)
    return int(number in (2, 3, 4))  # access, atomics and arrays are supported


@api("cudaProfilerStart cudaProfilerStop cuProfilerStart cuProfilerStop")
@api("cudaCtxResetPersistingL2Cache cuCtxResetPersistingL2Cache")
def nothing_to_do(call: ApiCall) -> None:
    require(call.context)
