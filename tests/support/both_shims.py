"""The same CUDA calls through either shim. Both give what cuda-python does, a status and outputs, as numbers."""

import ctypes
from functools import cache

from cuda.bindings import driver, runtime

from faultcuda._catalog import bindings, library_of
from faultcuda._intercept.python import installed


class Extent(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("width", "height", "depth"))


class ThroughPython:
    def __getattr__(self, name):
        function = getattr(runtime, name, None) or getattr(driver, name)
        return lambda *inputs: tuple(int(each or 0) for each in function(*inputs))


class ThroughC:
    """On a GPU this is for the driver's functions only, since no shim stands in front of the real runtime."""

    def __getattr__(self, name):
        declared, function = _find(name)

        def call(*inputs):
            given, outputs = iter(inputs), [ctypes.c_uint64() for _ in declared.outputs]
            empty = iter(outputs)
            words = [_word(next(given)) if each.is_input else ctypes.byref(next(empty)) for each in declared.parameters]
            status = function(*words)
            return status, *(0 if status else each.value for each in outputs)

        return call


@cache
def _find(name):
    declared = bindings.prototype(name)
    return declared, getattr(ctypes.CDLL(library_of(name).file_names[0]), declared.symbol)


def _word(value):
    if isinstance(value, runtime.cudaExtent):
        return Extent(value.width, value.height, value.depth)
    return ctypes.c_uint64(value.getPtr() if hasattr(value, "getPtr") else int(value or 0))


SHIMS = {"python": ThroughPython(), "c": ThroughC()}


def can_call_c_runtime():
    return installed().device.name == "sim" and bindings.major_version() >= 13
