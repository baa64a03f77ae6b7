"""Code on the driver API."""

from contextlib import ExitStack, contextmanager

import numpy as np
from gpulib import check, cu


def first_device():
    check(cu.cuInit(0))
    return check(cu.cuDeviceGet(0))


@contextmanager
def primary_context():
    device = first_device()
    with ExitStack() as stack:
        context = check(cu.cuDevicePrimaryCtxRetain(device))
        stack.callback(cu.cuDevicePrimaryCtxRelease, device)
        check(cu.cuCtxPushCurrent(context))
        stack.callback(cu.cuCtxPopCurrent)
        yield


@contextmanager
def private_context():
    """A context that is current nowhere."""
    parameters = [] if hasattr(cu, "cuCtxCreate_v3") else [None]  # CUDA 13 put one in front.
    context = check(cu.cuCtxCreate(*parameters, 0, first_device()))
    try:
        check(cu.cuCtxPopCurrent())
        yield context
    finally:
        cu.cuCtxDestroy(context)


def through(pointer, array):
    out = np.zeros_like(array)
    check(cu.cuMemcpyHtoD(pointer, array.ctypes.data, array.nbytes))
    check(cu.cuMemcpyDtoH(out.ctypes.data, pointer, out.nbytes))
    return out


def echo(array):
    pointer = check(cu.cuMemAlloc(array.nbytes))
    try:
        return through(pointer, array)
    finally:
        cu.cuMemFree(pointer)


def in_primary_context(array):
    with primary_context():
        return echo(array)


def pops_in_finally(context, array):
    check(cu.cuCtxPushCurrent(context))
    try:
        return echo(array)
    finally:
        cu.cuCtxPopCurrent()


def pops_at_the_tail(context, array):
    check(cu.cuCtxPushCurrent(context))
    out = echo(array)
    cu.cuCtxPopCurrent()
    return out


def through_virtual_memory(array, release_early):
    properties, access = cu.CUmemAllocationProp(), cu.CUmemAccessDesc()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = access.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    minimum = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    with ExitStack() as stack:
        size = check(cu.cuMemGetAllocationGranularity(properties, minimum))
        memory = check(cu.cuMemCreate(size, properties, 0))
        if release_early:
            stack.callback(cu.cuMemRelease, memory)
        address = check(cu.cuMemAddressReserve(size, 0, 0, 0))
        stack.callback(cu.cuMemAddressFree, address, size)
        check(cu.cuMemMap(address, size, 0, memory, 0))
        stack.callback(cu.cuMemUnmap, address, size)
        if not release_early:
            cu.cuMemRelease(memory)  # The mapping keeps it alive.
        check(cu.cuMemSetAccess(address, size, [access], 1))
        return through(address, array)
