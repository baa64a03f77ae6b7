"""The few functions of cuSOLVER that the solver needs. Like cuda-python's, each returns its status and its outputs."""

import ctypes
import os
from enum import IntEnum
from functools import cache
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from faultcuda.raii import CudaHandle, check


class Status(IntEnum):
    CUSOLVER_STATUS_SUCCESS = 0
    CUSOLVER_STATUS_NOT_INITIALIZED = 1
    CUSOLVER_STATUS_ALLOC_FAILED = 2
    CUSOLVER_STATUS_INVALID_VALUE = 3
    CUSOLVER_STATUS_ARCH_MISMATCH = 4
    CUSOLVER_STATUS_MAPPING_ERROR = 5
    CUSOLVER_STATUS_EXECUTION_FAILED = 6
    CUSOLVER_STATUS_INTERNAL_ERROR = 7
    CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED = 8
    CUSOLVER_STATUS_NOT_SUPPORTED = 9


@cache
def _find(name: str) -> Any:
    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cusolver").abs_path)[name]
    except DynamicLibNotFoundError:
        # faultcuda's simulator answers without the library, which is a large download.
        find_entry = getattr(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD), "faultcuda_library_entry", None)
        if find_entry:
            find_entry.restype = ctypes.c_void_p
        if not (address := find_entry and find_entry(name.encode())):
            raise
        return ctypes.CFUNCTYPE(ctypes.c_int)(address)


def call(name: str, *arguments: int) -> tuple[Status]:
    return (Status(_find(name)(*map(ctypes.c_int64, arguments))),)


def call_for(output_type: Any, name: str, *arguments: int) -> tuple[Status, int]:
    """Call a function whose last parameter is an output."""
    output = output_type()
    return *call(name, *arguments, ctypes.addressof(output)), output.value


class Solver(CudaHandle):
    """A handle of cuSOLVER's dense routines."""

    def __init__(self) -> None:
        handle = check(call_for(ctypes.c_void_p, "cusolverDnCreate"), "start cuSOLVER")
        super().__init__(handle, lambda handle: call("cusolverDnDestroy", handle))
