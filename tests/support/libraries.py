"""NVIDIA's libraries through ctypes, with prototypes from the table of signatures. The simulator needs none."""

import ctypes
import os
from functools import cache

import numpy as np
from cuda.bindings import runtime
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from faultcuda._catalog import redirected_library_of, signatures, unversioned


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def prototype(name):
    library = redirected_library_of(unversioned(name))
    return library and signatures.prototype(name, 13, library.name)


@cache
def simulator():
    try:
        shim = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        shim.faultcuda_simulate  # noqa: B018
    except (OSError, AttributeError):
        return None
    shim.faultcuda_library_entry.restype = ctypes.c_void_p
    return shim


@cache
def load(library):
    """Return the real library, or None."""
    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib(library).abs_path)
    except DynamicLibNotFoundError:
        return None


@cache
def function(name):
    declared, library = prototype(name), redirected_library_of(unversioned(name)).name
    if simulator():
        address = simulator().faultcuda_library_entry(declared.symbol.encode())
    else:
        address = ctypes.cast(
            load("cublasLt" if "cublasLt" in name else library)[declared.symbol], ctypes.c_void_p
        ).value
    by_value = {"float": ctypes.c_float, "double": ctypes.c_double, "ncclUniqueId": UniqueId}
    types = (ctypes.c_int64 if each.stars else by_value.get(each.base, ctypes.c_int64) for each in declared.parameters)
    return ctypes.CFUNCTYPE(ctypes.c_int, *types)(address)


def _word(argument):
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return argument if isinstance(argument, float | UniqueId) else int(argument or 0)


class Api:
    """`api.cublasSgemm(...)` returns the status. A NumPy array stands for its address on the host."""

    def __getattr__(self, name):
        return lambda *arguments: function(name)(*map(_word, arguments))


api = Api()


def create(name, *arguments):
    """Return the handle that a function stores in its first argument."""
    handle = np.zeros(1, np.uint64)
    status = getattr(api, name)(handle, *arguments)
    if status:
        raise RuntimeError(f"{name} failed with status {status}")
    return int(handle[0])


def check(result):
    if int(result[0]):
        raise RuntimeError(result[0].name)
    return result[1] if result[1:] else None


def new_stream():
    return int(check(runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking)))


class Buffer:
    """A copy of an array on the device, in the order of its memory."""

    def __init__(self, values):
        self.start = np.array(values, order="K")
        self.address = int(check(runtime.cudaMalloc(max(self.start.nbytes, 1))))
        try:
            self.upload(self.start)
        except RuntimeError:
            runtime.cudaFree(self.address)
            raise

    def __int__(self):
        return self.address

    def __enter__(self):
        return self

    def __exit__(self, *_):
        runtime.cudaFree(self.address)

    def upload(self, values):
        check(runtime.cudaMemcpy(self.address, values.ctypes.data, values.nbytes, runtime.cudaMemcpyKind(1)))

    def download(self):
        values = np.empty_like(self.start)
        check(runtime.cudaDeviceSynchronize())
        check(runtime.cudaMemcpy(values.ctypes.data, self.address, values.nbytes, runtime.cudaMemcpyKind(2)))
        return values
