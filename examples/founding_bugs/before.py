"""A small library with the four bugs. Every ordinary test of it passes."""

import ctypes
import threading

import numpy as np
from common import kernel
from cuda.bindings import driver, runtime

from faultcuda.raii import DeviceBuffer, check, launch
from faultcuda_kernels._cusolver import call, call_for

per_thread = threading.local()


class Stream:
    """Bug 1: the destructor checks its status. The guard does not help, since unloading is no pending error."""

    def __init__(self):
        self.handle = check(runtime.cudaStreamCreate())

    def synchronize(self):
        check(runtime.cudaStreamSynchronize(self.handle))

    def __del__(self):
        if not runtime.cudaPeekAtLastError()[0]:
            check(runtime.cudaStreamDestroy(self.handle))


def default_stream():
    if not hasattr(per_thread, "stream"):
        per_thread.stream = Stream()
    return per_thread.stream


def arange(count):
    """Bug 2: nothing reads the launch's status, so a build for the wrong architecture returns zeros."""
    with DeviceBuffer.from_array(np.zeros(count, np.int32)) as out:
        address = np.array([out.handle], np.uint64)
        arguments = np.array([address.ctypes.data], np.uint64)
        driver.cuLaunchKernel(kernel("iota").handle, 1, 1, 1, count, 1, 1, 0, 0, arguments.ctypes.data, 0)
        return out.download()


def gather(source, indices, stride=1):
    """Bug 3: the launch is checked now, and the check raises past the four frees."""
    result, stride = np.empty(len(indices), np.float32), np.array([stride], np.int32)
    on_source = check(runtime.cudaMalloc(source.nbytes))
    on_indices = check(runtime.cudaMalloc(indices.nbytes))
    on_stride = check(runtime.cudaMalloc(stride.nbytes))
    out = check(runtime.cudaMalloc(result.nbytes))
    for address, array in (on_source, source), (on_indices, indices), (on_stride, stride):
        check(runtime.cudaMemcpy(address, array.ctypes.data, array.nbytes, runtime.cudaMemcpyKind.cudaMemcpyDefault))
    launch(kernel("gather"), 1, len(indices), *map(np.uint64, (out, on_source, on_indices, on_stride)))
    check(runtime.cudaMemcpy(result.ctypes.data, out, result.nbytes, runtime.cudaMemcpyKind.cudaMemcpyDefault))
    for address in on_source, on_indices, on_stride, out:
        runtime.cudaFree(address)
    return result


def solve(a, b):
    """Bug 4: a singular matrix is reported in `info`, and raising for that skips the workspace and the handle."""
    size = len(a)
    factors, sides = DeviceBuffer.from_array(a.T), DeviceBuffer.from_array(b)
    pivots, info = DeviceBuffer(size, np.int32), DeviceBuffer((), np.int32)
    solver = check(call_for(ctypes.c_void_p, "cusolverDnCreate"))
    length = check(call_for(ctypes.c_int, "cusolverDnDgetrf_bufferSize", solver, size, size, factors.handle, size))
    workspace = check(runtime.cudaMalloc(8 * length))
    check(call("cusolverDnDgetrf", solver, size, size, factors.handle, size, workspace, pivots.handle, info.handle))
    if info.download():
        raise np.linalg.LinAlgError("the matrix is singular")
    system = size, 1, factors.handle, size, pivots.handle, sides.handle, size
    check(call("cusolverDnDgetrs", solver, 0, *system, info.handle))
    runtime.cudaFree(workspace)
    call("cusolverDnDestroy", solver)
    return sides.download()
