"""Devices, contexts and the names of errors."""

from harness import (
    HUGE,
    MIB,
    cu,
    event,
    kernel,
    launch,
    ok,
    on_thread,
    pageable,
    probe,
    read,
    rt,
    see,
    see_all,
    stream,
    zeros,
)

# Those that are the same on every Hopper GPU, and that promise nothing which the simulator lacks.
COMMON_ATTRIBUTES = (
    *range(1, 13),
    14,
    15,
    *range(17, 32),
    39,
    *range(41, 50),
    *range(51, 84),
    89,
    95,
    97,
    102,
    106,
    111,
    115,
)


def create_context(flags=0, device=0):
    return getattr(cu, "cuCtxCreate_v4", cu.cuCtxCreate)(cu.CUctxCreateParams(), flags, device)


def current():
    return int(ok(cu.cuCtxGetCurrent()))


@probe
def attributes_of_the_device():
    ok(cu.cuInit(0))
    see({which: cu.cuDeviceGetAttribute(which, 0)[1] for which in COMMON_ATTRIBUTES})
    found = ok(rt.cudaGetDeviceProperties(0))
    see(
        [found.major, found.minor, found.warpSize, found.maxThreadsDim, found.maxGridSize, found.sharedMemPerBlockOptin]
    )
    see(found.totalGlobalMem == ok(cu.cuDeviceTotalMem(0)) == rt.cudaMemGetInfo()[2])
    see(len(ok(cu.cuDeviceGetName(100, 0))))
    see_all(rt.cudaDeviceGetByPCIBusId(ok(rt.cudaDeviceGetPCIBusId(32, 0))))
    see(rt.cudaDeviceGetByPCIBusId(b"nonsense"))
    see(rt.cudaDeviceGetByPCIBusId(b"0000:FE:1F.0"))
    for which in 0, 9999:
        see([rt.cudaDeviceGetAttribute(which, 0)[0], cu.cuDeviceGetAttribute(which, 0)[0]], which)


@probe
def devices_that_do_not_exist():
    see(cu.cuInit(1))
    ok(cu.cuInit(0))
    for ordinal in -1, 99:
        for name in "DeviceGet", "DeviceTotalMem", "DeviceGetUuid", "DevicePrimaryCtxRetain", "DevicePrimaryCtxRelease":
            see(getattr(cu, f"cu{name}")(ordinal), (name, ordinal))
        see([rt.cudaSetDevice(ordinal)[0], rt.cudaGetDeviceProperties(ordinal)[0], create_context(0, ordinal)[0]])
        see([rt.cudaDeviceGetAttribute(1, ordinal)[0], cu.cuDeviceGetAttribute(1, ordinal)[0]])
        see([rt.cudaDeviceCanAccessPeer(0, ordinal)[0], rt.cudaDeviceEnablePeerAccess(ordinal, 0)[0]])


@probe
def a_device_is_not_its_own_peer():
    see_all(rt.cudaDeviceCanAccessPeer(0, 0))
    see(rt.cudaDeviceEnablePeerAccess(0, 0))
    see(rt.cudaDeviceDisablePeerAccess(0))
    see(rt.cudaDeviceGetP2PAttribute(rt.cudaDeviceP2PAttr(2), 0, 0))
    see(cu.cuCtxEnablePeerAccess(current(), 0))
    see(cu.cuCtxDisablePeerAccess(current()))


@probe
def names_of_errors():
    for status in cu.CUresult:
        if int(status) in (
            *range(9),
            34,
            46,
            100,
            101,
            *range(200, 226),
            *range(300, 720),
            *range(800, 811),
            *range(900, 911),
            999,
        ):
            see([cu.cuGetErrorName(status)[1], cu.cuGetErrorString(status)[1]])
    see_all(cu.cuGetErrorName(12345))
    see_all(cu.cuGetErrorString(12345))


@probe
def when_the_runtime_makes_a_context():
    see(cu.cuCtxGetCurrent())
    see(cu.cuDeviceGetCount())
    see(cu.cuDriverGetVersion())
    see(rt.cudaGetLastError())
    for name, call in {
        "count": rt.cudaGetDeviceCount,
        "device": rt.cudaGetDevice,
        "properties": lambda: rt.cudaGetDeviceProperties(0),
        "flags": rt.cudaGetDeviceFlags,
        "set": lambda: rt.cudaSetDevice(0),
    }.items():
        see([call()[0], bool(current()), cu.cuDevicePrimaryCtxGetState(0)[2]], name)
    on_thread(lambda: see([bool(current()), rt.cudaFree(0)[0], bool(current())]))
    on_thread(lambda: see([rt.cudaGraphCreate(0)[0], bool(current())]))
    on_thread(lambda: see([rt.cudaPointerGetAttributes(0)[0], bool(current())]))


@probe
def the_stack_of_contexts():
    ok(cu.cuInit(0))
    see(cu.cuCtxPopCurrent())
    see(cu.cuCtxGetDevice())
    see(cu.cuCtxSetCurrent(0))
    see(create_context(3))
    first, second = int(see(create_context())), int(see(create_context(4)))
    see_all(cu.cuCtxGetFlags())
    see_all(cu.cuCtxGetApiVersion(first))
    see([rt.cudaFree(0)[0], current() == second])
    see([int(ok(cu.cuCtxPopCurrent())) == second, current() == first])
    see([cu.cuCtxPushCurrent(second)[0], cu.cuCtxSetCurrent(0)[0], current() == first])
    see([cu.cuCtxDestroy(first)[0], current()])
    see([cu.cuCtxSetCurrent(second)[0], rt.cudaSetDevice(0)[0], current() == second])


@probe
def a_context_takes_its_resources_with_it():
    ok(cu.cuInit(0))
    context = ok(create_context())
    pointer = ok(cu.cuMemAlloc(8))
    on_thread(lambda: see(cu.cuCtxDestroy(context)))
    see(cu.cuMemAlloc(8))
    see(cu.cuCtxGetDevice())
    see(rt.cudaMalloc(8))
    see(cu.cuCtxPopCurrent())
    see(rt.cudaFree(0))
    see(cu.cuMemFree(pointer))
    see(cu.cuCtxDestroy(current()))


@probe
def resources_of_another_context():
    function, pointer, handle, marker = kernel(), zeros(), stream(), event()
    ok(create_context())
    see(launch(function, pointer))
    see(launch(function, pointer, stream=handle))
    see(cu.cuEventRecord(marker, 0))
    see(cu.cuEventRecord(marker, handle))
    see(cu.cuStreamWaitEvent(0, marker, 0))
    see(cu.cuStreamSynchronize(handle))
    see(cu.cuMemcpyDtoH(pageable(), pointer, 4))
    see(cu.cuMemFree(pointer))
    see(cu.cuStreamDestroy(handle))


@probe
def references_to_the_primary_context():
    ok(cu.cuInit(0))
    see_all(cu.cuDevicePrimaryCtxGetState(0))
    see(cu.cuDevicePrimaryCtxRelease(0))
    see(cu.cuDevicePrimaryCtxSetFlags(0, 3))
    see(cu.cuDevicePrimaryCtxSetFlags(0, 4))
    context = ok(cu.cuDevicePrimaryCtxRetain(0))
    see(int(ok(cu.cuDevicePrimaryCtxRetain(0))) == int(context))
    see(current())
    ok(cu.cuCtxSetCurrent(context))
    pointer = ok(cu.cuMemAlloc(8))
    for _ in range(3):
        see([cu.cuDevicePrimaryCtxRelease(0)[0], *cu.cuDevicePrimaryCtxGetState(0), cu.cuMemAlloc(8)[0]])
    see(int(ok(cu.cuDevicePrimaryCtxRetain(0))) == int(context))
    see(cu.cuMemFree(pointer))
    see(cu.cuDevicePrimaryCtxReset(0))
    see([*cu.cuDevicePrimaryCtxGetState(0), cu.cuMemAlloc(8)[0], cu.cuDevicePrimaryCtxRelease(0)[0]])


@probe
def resetting_the_device():
    pointer, pinned, pooled = zeros(), ok(rt.cudaMallocHost(8)), ok(rt.cudaMallocAsync(8, 0))
    see(rt.cudaMalloc(HUGE))
    see(rt.cudaDeviceReset())
    see(rt.cudaGetLastError())
    see([bool(current()), cu.cuDevicePrimaryCtxGetState(0)[2], cu.cuMemAlloc(8)[0]])
    see([rt.cudaFree(pointer)[0], rt.cudaFreeHost(pinned)[0], rt.cudaFree(pooled)[0]])
    see(read(zeros()))


@probe
def resetting_after_a_fault():
    see(launch(kernel(), 0))
    see(rt.cudaDeviceSynchronize())
    see(rt.cudaDeviceReset())
    see(rt.cudaMalloc(8))
    see(rt.cudaSetDevice(0))
    see(rt.cudaGetLastError())
    see(cu.cuDevicePrimaryCtxRetain(0))
    see(create_context())


@probe
def a_fault_in_a_context_of_its_own():
    pointer = zeros()
    context = ok(create_context())
    see(launch(kernel(), 0))
    see(cu.cuCtxSynchronize())
    see(cu.cuCtxDestroy(context))
    see(rt.cudaMemset(pointer, 0, 8))
    see(create_context())


@probe
def flags_and_limits():
    see_all(rt.cudaGetDeviceFlags())
    for flags in 4, 3, 1 << 12, 8, 0:
        see([rt.cudaSetDeviceFlags(flags)[0], *rt.cudaGetDeviceFlags()], flags)
    for which in range(7):
        see_all(rt.cudaDeviceGetLimit(rt.cudaLimit(which)), which)
    see(rt.cudaDeviceGetLimit(99))
    for which, value in (0, 4096), (0, 1 << 30), (2, 16 * MIB), (5, 256):
        see([rt.cudaDeviceSetLimit(rt.cudaLimit(which), value)[0], *rt.cudaDeviceGetLimit(rt.cudaLimit(which))])
    see([rt.cudaDeviceSetCacheConfig(rt.cudaFuncCache(1))[0], *rt.cudaDeviceGetCacheConfig()])
