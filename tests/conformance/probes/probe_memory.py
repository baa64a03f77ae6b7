"""Device, pinned, registered, managed and virtual memory, and arrays."""

import numpy as np
from harness import (
    D2D,
    D2H,
    H2D,
    HUGE,
    MIB,
    channel,
    cu,
    host_int,
    kernel,
    launch,
    module,
    newest,
    ok,
    pageable,
    physical,
    probe,
    read,
    rt,
    see,
    see_all,
    stream,
    struct,
    zeros,
)


def each_kind():
    return {
        "device": lambda: ok(rt.cudaMalloc(1024)),
        "managed": lambda: ok(rt.cudaMallocManaged(1024, 1)),
        "pinned": lambda: ok(rt.cudaMallocHost(1024)),
        "pooled": lambda: ok(rt.cudaMallocAsync(1024, 0)),
        "registered": registered,
        "pageable": pageable,
        "variable": lambda: int(ok(cu.cuModuleGetGlobal(module(), b"table"))),
        "mapped": mapped,
    }.items()


def registered():
    pointer = (pageable(3 * 4096) + 4095) // 4096 * 4096
    ok(rt.cudaHostRegister(pointer, 1024, 0))
    return pointer


def granted(flags):
    return [struct(cu.CUmemAccessDesc, location__type=cu.CUmemLocationType(1), flags=cu.CUmemAccess_flags(flags))]


def mapped(pages=1, flags=3):
    ok(rt.cudaFree(0))
    base = int(ok(cu.cuMemAddressReserve(pages * 2 * MIB, 0, 0, 0)))
    for page in range(pages):
        ok(cu.cuMemMap(base + page * 2 * MIB, 2 * MIB, 0, ok(cu.cuMemCreate(2 * MIB, physical(), 0)), 0))
    if flags:
        ok(cu.cuMemSetAccess(base, pages * 2 * MIB, granted(flags), 1))
    return base


@probe
def each_free_on_each_kind():
    ok(rt.cudaFree(0))
    for kind, make in each_kind():
        if kind not in ("variable", "mapped"):
            see(rt.cudaFree(make()), kind)
            see(cu.cuMemFree(make()), kind)
            see(rt.cudaFreeAsync(make(), 0), kind)
        see(rt.cudaFreeHost(make()), kind)
        see(cu.cuMemFreeHost(make()), kind)
        see(rt.cudaHostUnregister(make()), kind)


@probe
def frees_of_what_was_not_allocated():
    see(rt.cudaFree(12345))
    see(rt.cudaFreeHost(12345))
    see(rt.cudaFreeAsync(12345, 0))
    see(rt.cudaHostUnregister(0))
    see(rt.cudaFreeHost(0))
    see(cu.cuMemFreeHost(0))
    see(cu.cuMemFreeAsync(0, 0))
    see(rt.cudaFreeHost(ok(rt.cudaMallocHost(1024)) + 256))
    see(rt.cudaFree(ok(rt.cudaMallocManaged(1024, 1)) + 256))
    see(rt.cudaFreeAsync(ok(rt.cudaMallocAsync(1024, 0)) + 256, 0))
    see(rt.cudaHostUnregister(registered() + 256))
    see(rt.cudaFree(int(ok(cu.cuModuleGetGlobal(module(), b"table")))))
    see(rt.cudaFree(mapped()))


@probe
def sizes_and_flags_of_allocations():
    see_all(rt.cudaMallocHost(0))
    see_all(rt.cudaHostAlloc(0, 0))
    see_all(cu.cuMemAllocHost(0))
    see_all(cu.cuMemHostAlloc(0, 0))
    see_all(rt.cudaMallocManaged(0, 1))
    see_all(rt.cudaMallocManaged(0, 0))
    see_all(cu.cuMemAllocManaged(0, 1))
    see_all(rt.cudaMallocAsync(0, 0))
    see_all(cu.cuMemAllocAsync(0, 0))
    for flags in 0, 1, 2, 3, 4, 7, 8, 255:
        see(rt.cudaMallocManaged(8, flags), flags)
        if pointer := see(rt.cudaHostAlloc(8, flags), flags):
            see_all(rt.cudaHostGetFlags(pointer), flags)
    see(rt.cudaMalloc(2**64 - 1))
    see(rt.cudaMalloc(2**63))
    see(rt.cudaMallocAsync(2**64 - 1, 0))
    see(rt.cudaMalloc(rt.cudaMemGetInfo()[2]))
    see(rt.cudaMallocHost(2**62))
    see(rt.cudaMallocHost(2**64 - 1))


@probe
def pitched_allocations():
    for width in 1, 512, 513:
        see(rt.cudaMallocPitch(width, 3)[2], width)
        see(cu.cuMemAllocPitch(width, 3, 4)[2], width)
    see_all(rt.cudaMallocPitch(0, 3))
    see_all(rt.cudaMallocPitch(3, 0))
    see(cu.cuMemAllocPitch(0, 3, 4))
    see(cu.cuMemAllocPitch(3, 0, 4))
    see(cu.cuMemAllocPitch(16, 3, 3))
    see(rt.cudaMallocPitch(1 << 30, 1 << 20))
    see(rt.cudaMallocPitch(1 << 40, 1 << 40))
    box = ok(rt.cudaMalloc3D(rt.make_cudaExtent(100, 3, 2)))
    see([box.pitch, box.xsize, box.ysize])
    see(rt.cudaFree(box.ptr))
    see(see(rt.cudaMalloc3D(rt.make_cudaExtent(100, 3, 0))).ptr)


@probe
def registering():
    pointer = registered()
    see(rt.cudaHostRegister(pointer, 1024, 0))
    see(rt.cudaHostRegister(pointer + 512, 1024, 0))
    see(rt.cudaHostRegister(pointer - 8, 16, 0))
    see(rt.cudaHostRegister(pointer + 2048, 8, 0))
    see(rt.cudaHostRegister(0, 8, 0))
    see(rt.cudaHostRegister(pageable(), 0, 0))
    see(rt.cudaHostRegister(pageable(), 8, 256))
    see(rt.cudaHostRegister(ok(rt.cudaMallocHost(64)), 8, 0))
    see(rt.cudaHostRegister(zeros(), 8, 0))
    see(rt.cudaHostRegister(ok(rt.cudaMallocManaged(64, 1)), 8, 0))
    see_all(rt.cudaHostGetFlags(pointer))
    see(launch(kernel(), ok(rt.cudaHostGetDevicePointer(pointer + 4, 0))))
    see(rt.cudaDeviceSynchronize())
    see(host_int(pointer + 4).value)
    see(rt.cudaHostGetDevicePointer(pointer, 1))
    see(rt.cudaHostUnregister(pointer))
    see(rt.cudaHostUnregister(pointer))
    see(rt.cudaHostGetDevicePointer(pointer, 0))
    see(rt.cudaHostRegister(4096, 4096, 0))


@probe
def what_pointers_point_to():
    ok(rt.cudaFree(0))
    for kind, make in each_kind():
        pointer = make() + 8
        found = see(rt.cudaPointerGetAttributes(pointer), kind)
        see([found.type, found.device, found.devicePointer == pointer, found.hostPointer == pointer], kind)
        see(rt.cudaHostGetFlags(pointer), kind)
        see(rt.cudaHostGetDevicePointer(pointer, 0), kind)
        see(cu.cuMemGetAddressRange(pointer)[::2], kind)
        for which in 2, 6, 8, 9, 13, 16:
            see_all(cu.cuPointerGetAttribute(cu.CUpointer_attribute(which), pointer), (kind, which))
        for which in 1, 3, 4, 17:
            status, value = cu.cuPointerGetAttribute(cu.CUpointer_attribute(which), pointer)
            see([status, type(value).__name__, bool(int(value or 0))], (kind, which))
        see_all(cu.cuPointerGetAttributes(3, [*map(cu.CUpointer_attribute, (2, 8, 9))], pointer), kind)
    found = see(rt.cudaPointerGetAttributes(0))
    see([found.type, found.device])
    pointer = zeros()
    see_all(cu.cuPointerGetAttribute(cu.CUpointer_attribute(12), pointer + 8))
    see(cu.cuPointerSetAttribute(1, cu.CUpointer_attribute(6), pointer))
    see_all(cu.cuPointerGetAttribute(cu.CUpointer_attribute(6), pointer))
    ok(rt.cudaFree(pointer))
    see(see(rt.cudaPointerGetAttributes(pointer)).type)


@probe
def kernels_reach_each_kind():
    function = kernel()
    for kind, make in each_kind():
        if kind not in ("pageable", "variable"):
            see(launch(function, pointer := make()), kind)
            see(rt.cudaDeviceSynchronize(), kind)
            see(read(pointer), kind)


@probe
def advice_on_managed_memory():
    pointer, device = ok(rt.cudaMallocManaged(4096, 1)), zeros()
    gpu, cpu, absent = (
        struct(rt.cudaMemLocation, type=rt.cudaMemLocationType(kind), id=ordinal)
        for kind, ordinal in ((1, 0), (2, 0), (1, 99))
    )
    advise, prefetch = newest("cudaMemAdvise"), newest("cudaMemPrefetchAsync")
    for advice, location in (2, gpu), (1, gpu), (3, cpu), (3, gpu), (5, gpu), (4, gpu), (3, absent):
        see(advise(pointer, 4096, rt.cudaMemoryAdvise(advice), location))
        for which in 1, 2, 3:
            see_all(rt.cudaMemRangeGetAttribute(4, rt.cudaMemRangeAttribute(which), pointer, 4096), which)
    see(advise(device, 8, rt.cudaMemoryAdvise(1), gpu))
    see(advise(pointer, 0, rt.cudaMemoryAdvise(1), gpu))
    see(prefetch(pointer, 4096, gpu, 0, 0))
    see(rt.cudaDeviceSynchronize())
    see_all(rt.cudaMemRangeGetAttribute(4, rt.cudaMemRangeAttribute(4), pointer, 4096))
    see(prefetch(pointer, 4096, absent, 0, 0))
    see(prefetch(pointer, 0, gpu, 0, 0))
    see(prefetch(device, 8, gpu, 0, 0))
    see(prefetch(pointer, 8, gpu, 1, 0))
    see(rt.cudaStreamAttachMemAsync(stream(), pointer, 0, 4))
    see(rt.cudaStreamAttachMemAsync(0, pointer, 0, 4))
    see(rt.cudaStreamAttachMemAsync(stream(), pointer, 8, 1))
    see(rt.cudaStreamAttachMemAsync(stream(), device, 0, 1))


@probe
def reserving_addresses():
    ok(rt.cudaFree(0))
    see_all(cu.cuMemGetAllocationGranularity(physical(), cu.CUmemAllocationGranularity_flags(0)))
    for size, alignment, flags in (
        (0, 0, 0),
        (100, 0, 0),
        (4096, 0, 0),
        (2 * MIB, 3, 0),
        (2 * MIB, 0, 1),
        (1 << 60, 0, 0),
    ):
        see(cu.cuMemAddressReserve(size, alignment, 0, flags), (size, alignment, flags))
    base = int(see(cu.cuMemAddressReserve(4 * MIB, 64 * MIB, 0, 0)))
    see(base % (64 * MIB))
    see(see(rt.cudaPointerGetAttributes(base)).type)
    see(rt.cudaMemset(base, 0, 8))
    see(cu.cuMemAddressFree(base, 2 * MIB))
    see(cu.cuMemAddressFree(base + 2 * MIB, 2 * MIB))
    see(cu.cuMemAddressFree(base, 4 * MIB))
    see(cu.cuMemAddressFree(base, 4 * MIB))
    see(cu.cuMemAddressFree(0, 0))


@probe
def mapping_physical_memory():
    ok(rt.cudaFree(0))
    for size in 0, 100, HUGE:
        see(cu.cuMemCreate(size, physical(), 0), size)
    see(cu.cuMemCreate(2 * MIB, physical(99), 0))
    see(cu.cuMemCreate(2 * MIB, cu.CUmemAllocationProp(), 0))
    base, handle = int(ok(cu.cuMemAddressReserve(8 * MIB, 0, 0, 0))), ok(cu.cuMemCreate(4 * MIB, physical(), 0))
    see(cu.cuMemMap(base + 4096, 4 * MIB, 0, handle, 0))
    see(cu.cuMemMap(base, 8 * MIB, 0, handle, 0))
    see(cu.cuMemMap(base, 2 * MIB, 2 * MIB, handle, 0))
    see(cu.cuMemMap(base, 2 * MIB, 0, handle, 0))
    see(cu.cuMemSetAccess(base, 4 * MIB, granted(3), 1))
    see(cu.cuMemMap(base, 4 * MIB, 0, handle, 0))
    see(cu.cuMemMap(base, 4 * MIB, 0, handle, 0))
    see(rt.cudaMemset(base, 0, 8))
    see(rt.cudaMemcpy(base, pageable(), 8, H2D))
    see_all(cu.cuMemGetAccess(granted(3)[0].location, base))
    see(cu.cuMemMap(base + 4 * MIB, 4 * MIB, 0, handle, 0))
    see(cu.cuMemSetAccess(base, 2 * MIB, granted(3), 1))
    see(cu.cuMemSetAccess(base, 8 * MIB, granted(3), 1))
    see_all(cu.cuMemGetAccess(granted(3)[0].location, base))
    see(int(see(cu.cuMemRetainAllocationHandle(base + 8))) == int(handle))
    see(cu.cuMemRelease(handle))
    see(cu.cuMemRelease(handle))
    see(rt.cudaMemset(base, 1, 4))
    see(read(base + 4 * MIB))
    see(cu.cuMemAddressFree(base, 8 * MIB))
    see(cu.cuMemUnmap(base, 2 * MIB))
    see(cu.cuMemUnmap(base, 8 * MIB))
    see(cu.cuMemUnmap(base, 8 * MIB))
    see(cu.cuMemAddressFree(base, 8 * MIB))
    see(cu.cuMemRelease(0))


@probe
def copies_span_mappings():
    edge = mapped(2) + 2 * MIB
    see(rt.cudaMemcpy(edge - 4, pageable(), 8, H2D))
    see(read(edge - 4, 8, np.uint8))
    see(rt.cudaMemset(edge - 2, 9, 4))
    see(read(edge - 4, 8, np.uint8))
    see(rt.cudaMemset(edge, 0, 4 * MIB))


@probe
def a_kernel_writes_to_read_only_memory():
    pointer = mapped(flags=1)
    see(rt.cudaMemcpy(pageable(), pointer, 8, D2H))
    see(launch(kernel(), pointer))
    see(rt.cudaDeviceSynchronize())


@probe
def arrays():
    for bits, kind in ((32,), 2), ((8, 8, 8, 8), 1), ((8, 8, 8), 1), ((8, 16), 0), ((8,), 2), ((0,), 3), ((64,), 0):
        see(rt.cudaMallocArray(channel(*bits, kind=kind), 4, 4, 0), (bits, kind))
    for width, height in (0, 0), (0, 4), (4, 0), (1 << 20, 4), (4, 1 << 20):
        see(rt.cudaMallocArray(channel(32), width, height, 0), (width, height))
    for shape in (4, 4, 4), (4, 0, 4), (0, 0, 0), (16384, 16384, 16384):
        see(rt.cudaMalloc3DArray(channel(32), rt.make_cudaExtent(*shape), 0), shape)
    array = ok(rt.cudaMallocArray(channel(16, 16, kind=1), 4, 3, 0))
    _, described, extent, flags = rt.cudaArrayGetInfo(array)
    see([described.x, described.y, described.z, described.f, extent.width, extent.height, extent.depth, flags])
    see(rt.cudaMemcpy2DToArray(array, 0, 0, pageable(), 16, 16, 3, H2D))
    see(rt.cudaMemcpy2DToArray(array, 0, 1, pageable(), 16, 16, 3, H2D))
    see(rt.cudaMemcpy2DToArray(array, 0, 0, pageable(), 32, 32, 1, H2D))
    see(rt.cudaMemcpy2DToArray(array, 0, 0, pageable(), 16, 16, 3, D2H))
    see(rt.cudaMemcpy2DFromArray(out := zeros(), 4, array, 4, 1, 4, 2, D2D))
    see(read(out, 8, np.uint8))
    see(rt.cudaFreeArray(array))
    see(rt.cudaFreeArray(0))
    see(cu.cuArrayDestroy(0))
    mipmap = see(rt.cudaMallocMipmappedArray(channel(32), rt.make_cudaExtent(16, 8, 0), 3, 0))
    see(rt.cudaArrayGetInfo(see(rt.cudaGetMipmappedArrayLevel(mipmap, 2)))[2].width)
    see(rt.cudaGetMipmappedArrayLevel(mipmap, 3))
    see(rt.cudaFreeMipmappedArray(mipmap))
    see(rt.cudaFreeMipmappedArray(0))


@probe
def textures_and_surfaces():
    array, sampling = ok(rt.cudaMallocArray(channel(32), 4, 4, 2)), rt.cudaTextureDesc()
    resource = struct(rt.cudaResourceDesc, res__array__array=array)
    texture = see(rt.cudaCreateTextureObject(resource, sampling, None))
    found = see(rt.cudaGetTextureObjectResourceDesc(texture))
    see(int(found.res.array.array) == int(array))
    see(rt.cudaDestroyTextureObject(texture))
    see(rt.cudaDestroySurfaceObject(see(rt.cudaCreateSurfaceObject(resource))))
    linear = {"resType": rt.cudaResourceType(2), "res__linear__desc": channel(32), "res__linear__sizeInBytes": 64}
    for offset in 0, 4:
        memory = struct(rt.cudaResourceDesc, **linear, res__linear__devPtr=zeros() + offset)
        see(rt.cudaCreateTextureObject(memory, sampling, None), offset)
    see(rt.cudaDestroyTextureObject(0))
    see(rt.cudaDestroySurfaceObject(0))
    see(rt.cudaDestroyTextureObject(texture))
    see(rt.cudaCreateTextureObject(None, sampling, None))
    see(rt.cudaCreateTextureObject(rt.cudaResourceDesc(), sampling, None))
