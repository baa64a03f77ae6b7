"""Memory pools."""

from harness import MIB, cu, host_int, ok, pool_properties, probe, rt, see, see_all, stream, struct


def attributes(pool):
    return [ok(rt.cudaMemPoolGetAttribute(pool, rt.cudaMemPoolAttr(which))) for which in range(1, 9)]


@probe
def making_and_destroying_pools():
    default, pool = see(rt.cudaDeviceGetDefaultMemPool(0)), see(rt.cudaMemPoolCreate(pool_properties()))
    see(rt.cudaDeviceGetDefaultMemPool(99))
    see(rt.cudaDeviceGetMemPool(99))
    see(rt.cudaMemPoolCreate(rt.cudaMemPoolProps()))
    see(rt.cudaMemPoolCreate(pool_properties(location__id=99)))
    see(rt.cudaMemPoolDestroy(default))
    see(rt.cudaMemPoolDestroy(0))
    see(rt.cudaMallocFromPoolAsync(8, 0, 0))
    see(rt.cudaDeviceSetMemPool(99, pool))
    see(rt.cudaDeviceSetMemPool(0, pool))
    see(int(see(rt.cudaDeviceGetMemPool(0))) == int(pool))
    pointer = see(rt.cudaMallocAsync(1024, 0))
    see(attributes(pool))
    see(rt.cudaMemPoolDestroy(pool))
    see(int(see(rt.cudaDeviceGetMemPool(0))) == int(default))
    see(rt.cudaMemset(pointer, 0, 8))
    see(rt.cudaFreeAsync(pointer, 0))


@probe
def a_pool_counts_its_bytes():
    pool, handle = ok(rt.cudaMemPoolCreate(pool_properties())), stream()
    see(attributes(pool))
    for threshold in 0, 1 << 40:
        see(rt.cudaMemPoolSetAttribute(pool, rt.cudaMemPoolAttr(4), cu.cuuint64_t(threshold)))
        pointer = ok(rt.cudaMallocFromPoolAsync(1000, pool, handle))
        see(attributes(pool))
        ok(rt.cudaFreeAsync(pointer, handle))
        ok(rt.cudaStreamSynchronize(handle))
        see(attributes(pool))
    see(rt.cudaMemPoolTrimTo(pool, 0))
    for which, value in (6, 0), (8, 0), (8, 1), (7, 0):
        see(rt.cudaMemPoolSetAttribute(pool, rt.cudaMemPoolAttr(which), cu.cuuint64_t(value)), (which, value))
    see(attributes(pool))
    see([type(value).__name__ for value in attributes(pool)])


@probe
def a_pool_with_a_limit():
    pool = ok(rt.cudaMemPoolCreate(pool_properties(maxSize=64 * MIB)))
    see(rt.cudaMallocFromPoolAsync(128 * MIB, pool, 0))
    pointer = see(rt.cudaMallocFromPoolAsync(48 * MIB, pool, 0))
    see(rt.cudaMallocFromPoolAsync(48 * MIB, pool, 0))
    see(rt.cudaFreeAsync(pointer, 0))
    see(rt.cudaMallocFromPoolAsync(48 * MIB, pool, 0))


@probe
def access_to_pools():
    pool = ok(rt.cudaMemPoolCreate(pool_properties()))
    for ordinal, flags in (0, 3), (0, 0), (0, 1), (99, 3):
        where = struct(rt.cudaMemLocation, type=rt.cudaMemLocationType(1), id=ordinal)
        access = struct(rt.cudaMemAccessDesc, location=where, flags=rt.cudaMemAccessFlags(flags))
        see(rt.cudaMemPoolSetAccess(pool, [access], 1), (ordinal, flags))
        see_all(rt.cudaMemPoolGetAccess(pool, where), (ordinal, flags))


@probe
def a_pool_of_host_memory():
    pool = see(rt.cudaMemPoolCreate(pool_properties(location__type=rt.cudaMemLocationType(3))))
    pointer = see(rt.cudaMallocFromPoolAsync(64, pool, 0))
    see(rt.cudaDeviceSynchronize())
    host_int(pointer).value = 5
    see(see(rt.cudaPointerGetAttributes(pointer)).type)
    see(rt.cudaFreeAsync(pointer, 0))


@probe
def freeing_twice_in_stream_order():
    handle = stream()
    pointer = ok(rt.cudaMallocAsync(64, handle))
    see(rt.cudaFreeAsync(pointer, handle))
    see(rt.cudaMemsetAsync(pointer, 0, 8, handle))
    see(rt.cudaFreeAsync(pointer, handle))
    see(rt.cudaStreamSynchronize(handle))
    see(rt.cudaFree(pointer))
