"""What the stand-in for NVML says of the simulated devices."""

from ctypes import CDLL, CFUNCTYPE, c_int, c_uint, c_void_p, cast, memmove, py_object, pythonapi
from struct import pack
from uuid import UUID

from faultcuda._intercept.native.library import NVML
from faultcuda._sim.api.devices import DEVICE_NAME, UUID_PATTERN
from faultcuda._sim.api.errors import DRIVER_VERSION
from faultcuda._sim.model.machine import Machine


def load_nvml() -> None:
    """Once it is loaded, whoever asks for NVML by its name gets it."""
    callback = CFUNCTYPE(c_uint, c_uint, c_void_p)(_describe)
    pythonapi.Py_IncRef(py_object(callback))
    library = CDLL(str(NVML))
    c_int.in_dll(library, "faultcuda_cuda_version").value = DRIVER_VERSION
    c_void_p.in_dll(library, "faultcuda_describe_device").value = cast(callback, c_void_p).value


def _describe(index: int, address: int) -> int:
    devices = Machine.current.devices
    for device in devices[index : index + 1]:
        uuid, bus = f"GPU-{UUID(bytes=UUID_PATTERN % index)}", b":%02X:00.0" % device.properties["pciBusID"]
        facts = pack("4Q64s64s64s", device.total, device.free, *device.capability, DEVICE_NAME, uuid.encode(), bus)
        memmove(address, facts, len(facts))
    return len(devices)
