"""Each kind of resource is failed by its family, followed while it lives, and protected from a second release."""

from contextlib import ExitStack

import numpy as np
import pytest
from calls import PTX, struct
from cuda.bindings import driver as cu
from cuda.bindings import runtime as rt

from faultcuda import inject
from faultcuda._catalog import FUNCTIONS, bindings

PAGE = 2 << 20
HOST = np.zeros(4096, "u1")


def channel():
    return rt.cudaCreateChannelDesc(32, 0, 0, 0, rt.cudaChannelFormatKind(2))[1]


def physical():
    return struct(cu.CUmemAllocationProp, type=cu.CUmemAllocationType(1), location__type=cu.CUmemLocationType(1))


def pool():
    return struct(rt.cudaMemPoolProps, allocType=rt.cudaMemAllocationType(1), location__type=rt.cudaMemLocationType(1))


def array(keep, flags=0):
    handle = keep(rt.cudaMallocArray(channel(), 4, 4, flags), rt.cudaFreeArray)
    return struct(rt.cudaResourceDesc, resType=rt.cudaResourceType(0), res__array__array=handle)


def mapping(keep):
    memory = keep(cu.cuMemCreate(PAGE, physical(), 0), cu.cuMemRelease)
    return keep(cu.cuMemAddressReserve(PAGE, 0, 0, 0), cu.cuMemAddressFree, PAGE), PAGE, 0, memory, 0


def graph(keep):
    return keep(rt.cudaGraphCreate(0), rt.cudaGraphDestroy)


def extent():
    return rt.make_cudaExtent(8, 4, 2)


def shape():
    return struct(cu.CUDA_ARRAY_DESCRIPTOR, Width=8, Height=4, Format=cu.CUarray_format(0x20), NumChannels=2)


# The function, its arguments, its size in bytes, and what releases it.
CASES = [
    ("cudaMalloc", lambda _: (64,), 64, "cudaFree"),
    ("cuMemAlloc", lambda _: (64,), 64, "cuMemFree"),
    ("cudaMallocManaged", lambda _: (64, 1), 64, "cuMemFree"),
    ("cuMemAllocManaged", lambda _: (64, 1), 64, "cudaFree"),
    ("cudaMallocPitch", lambda _: (64, 3), 192, "cudaFree"),
    ("cuMemAllocPitch", lambda _: (64, 3, 4), 192, "cuMemFree"),
    ("cudaMalloc3D", lambda _: (extent(),), 64, "cudaFree"),
    ("cudaMallocAsync", lambda _: (64, 0), 64, "cudaFreeAsync", 0),
    ("cuMemAllocFromPoolAsync", lambda _: (64, cu.cuDeviceGetDefaultMemPool(0)[1], 0), 64, "cuMemFreeAsync", 0),
    ("cudaMallocHost", lambda _: (64,), 64, "cudaFreeHost"),
    ("cuMemHostAlloc", lambda _: (64, 0), 64, "cuMemFreeHost"),
    ("cudaHostRegister", lambda _: (HOST.ctypes.data, 64, 0), 64, "cudaHostUnregister"),
    ("cudaMemPoolCreate", lambda _: (pool(),), 0, "cudaMemPoolDestroy"),
    ("cuMemCreate", lambda _: (PAGE, physical(), 0), PAGE, "cuMemRelease"),
    ("cuMemAddressReserve", lambda _: (PAGE, 0, 0, 0), PAGE, "cuMemAddressFree", PAGE),
    ("cuMemMap", mapping, PAGE, "cuMemUnmap", PAGE),
    ("cudaMallocArray", lambda _: (channel(), 8, 4, 0), 128, "cudaFreeArray"),
    ("cudaMalloc3DArray", lambda _: (channel(), extent(), 0), 256, "cudaFreeArray"),
    ("cuArrayCreate", lambda _: (shape(),), 256, "cuArrayDestroy"),
    ("cudaMallocMipmappedArray", lambda _: (channel(), extent(), 1, 0), 256, "cudaFreeMipmappedArray"),
    ("cudaStreamCreate", lambda _: (), 0, "cudaStreamDestroy"),
    ("cuStreamCreateWithPriority", lambda _: (0, 0), 0, "cuStreamDestroy"),
    ("cudaEventCreate", lambda _: (), 0, "cudaEventDestroy"),
    ("cuEventCreate", lambda _: (0,), 0, "cuEventDestroy"),
    ("cudaGraphCreate", lambda _: (0,), 0, "cudaGraphDestroy"),
    ("cudaGraphClone", lambda keep: (graph(keep),), 0, "cuGraphDestroy"),
    ("cudaGraphInstantiate", lambda keep: (graph(keep), 0), 0, "cudaGraphExecDestroy"),
    ("cuGraphInstantiate", lambda keep: (graph(keep), 0), 0, "cuGraphExecDestroy"),
    ("cuModuleLoadData", lambda _: (PTX,), 0, "cuModuleUnload"),
    ("cuLibraryLoadData", lambda _: (PTX, None, None, 0, None, None, 0), 0, "cuLibraryUnload"),
    ("cudaLibraryLoadData", lambda _: (PTX, None, None, 0, None, None, 0), 0, "cudaLibraryUnload"),
    ("cudaCreateTextureObject", lambda keep: (array(keep), rt.cudaTextureDesc(), None), 0, "cudaDestroyTextureObject"),
    ("cudaCreateSurfaceObject", lambda keep: (array(keep, 2),), 0, "cudaDestroySurfaceObject"),
    ("cuCtxCreate", lambda _: (None, 0, 0) if bindings.major_version() >= 13 else (0, 0), 0, "cuCtxDestroy"),
]


@pytest.fixture
def keep(watch):
    """Hold something that the resource under test needs."""
    with ExitStack() as stack:

        def keep(result, release, *rest):
            stack.callback(release, result[1], *rest)
            return result[1]

        yield keep


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_the_life_of_a_resource(watch, keep, case):
    name, arguments, size, releaser, *rest = case
    acquire, release = (getattr(rt if each.startswith("cuda") else cu, each) for each in (name, releaser))
    args, before = arguments(keep), watch.live()

    with inject(**{FUNCTIONS[name].family: "oom"}):
        status, *outputs = acquire(*args)
        assert (status, watch.live()) == (2, before)
        result = acquire(*args)
    assert (result[0], outputs) == (0, [None] * len(result[1:]))
    (live,) = (each for each in watch.live() if each not in before)
    assert (live.function, live.size, live.site.function) == (name, size, "test_the_life_of_a_resource")

    with inject(destroy="unknown"):
        assert [release(live.handle, *rest), release(live.handle, *rest)] == [(999,), (0,)]
    assert (watch.live(), watch.log.run.bad_releases) == (before, [])
    if name == "cuMemMap":
        assert (release(live.handle, *rest), watch.log.run.bad_releases) == ((0,), [])
    elif not FUNCTIONS[name].acquires.counted:
        assert release(live.handle, *rest) != (0,)
        (bad,) = watch.log.run.bad_releases
        assert (bad.call.handle, bad.earlier.function) == (live.handle, releaser)


def test_a_call_that_cuda_would_refuse_can_be_failed_too(watch):
    with inject(malloc="oom"):
        assert cu.cuArrayCreate(cu.CUDA_ARRAY_DESCRIPTOR()) == (2, None)


def test_the_primary_context_needs_as_many_releases_as_retains(watch):
    cu.cuDevicePrimaryCtxRetain(0), cu.cuDevicePrimaryCtxRetain(0)
    counts = [len(watch.live()), cu.cuDevicePrimaryCtxRelease(0), len(watch.live()), cu.cuDevicePrimaryCtxRelease(0)]
    assert (counts, watch.live()) == ([2, (0,), 1, (0,)], [])


def test_a_context_takes_what_it_holds_with_it(watch, keep):
    outside = keep(rt.cudaMalloc(8), rt.cudaFree)
    context = cu.cuCtxCreate(*CASES[-1][1](keep))[1]
    cu.cuMemAlloc(8), cu.cuStreamCreate(0)
    assert len(watch.live()) == 4
    cu.cuCtxDestroy(context)
    assert [each.handle for each in watch.live()] == [outside]


def test_what_a_capture_allocates_or_is_given_is_not_acquired_by_it(watch, keep):
    stream, given, mode = keep(rt.cudaStreamCreate(), rt.cudaStreamDestroy), graph(keep), rt.cudaStreamCaptureMode(2)
    before = watch.live()
    assert rt.cudaStreamBeginCaptureToGraph(stream, given, None, None, 0, mode) == (0,)
    assert rt.cudaFreeAsync(rt.cudaMallocAsync(8, stream)[1], stream) == (0,)
    assert int(rt.cudaStreamEndCapture(stream)[1]) == int(given)
    assert (watch.live(), watch.log.run.bad_releases) == (before, [])


def test_a_release_that_cuda_refuses_says_what_the_handle_is(watch, keep):
    pointer = keep(rt.cudaMalloc(64), rt.cudaFree)
    assert [rt.cudaFree(pointer + 16), rt.cudaFreeHost(pointer), rt.cudaFree(0)] == [(1,), (1,), (0,)]
    assert [each.reason for each in watch.log.run.bad_releases] == ["it points 16 bytes into memory", "it is memory"]


def test_a_refused_release_is_no_survivor_and_is_made_when_the_watch_ends(watch):
    pointer = rt.cudaMalloc(64)[1]
    with inject(destroy="unloading"):
        assert rt.cudaFree(pointer) == (4,)
    assert (watch.live(), cu.cuMemGetAddressRange(pointer)[0]) == ([], 0)
    watch.shim.settle()
    assert cu.cuMemGetAddressRange(pointer)[0] != 0
    assert (rt.cudaFree(pointer), watch.log.run.bad_releases) == ((0,), [])
