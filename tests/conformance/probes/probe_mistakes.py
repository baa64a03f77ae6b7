"""Mistakes that programs make. Those that are undefined on a GPU, such as using a destroyed stream, are left out."""

from harness import (
    GLOBAL,
    HUGE,
    MIB,
    arguments,
    blocked,
    captured,
    cu,
    kernel,
    ok,
    pageable,
    probe,
    read,
    rt,
    see,
    see_all,
    stream,
    struct,
    zeros,
)


@probe
def the_last_error_is_the_latest():
    see([rt.cudaMalloc(HUGE)[0], rt.cudaSetDevice(99)[0], rt.cudaPeekAtLastError()[0], rt.cudaGetLastError()[0]])
    see([rt.cudaMalloc(HUGE)[0], rt.cudaDeviceSynchronize()[0], rt.cudaSetDevice(0)[0], rt.cudaGetLastError()[0]])
    see([rt.cudaMalloc(HUGE)[0], cu.cuMemFree(8)[0], rt.cudaGetLastError()[0]])
    with blocked(handle := stream()):
        see([rt.cudaMalloc(HUGE)[0], rt.cudaStreamQuery(handle)[0], rt.cudaGetLastError()[0]])


@probe
def memory_is_counted():
    before = ok(rt.cudaMemGetInfo())
    pointer = ok(rt.cudaMalloc(8192 * MIB))
    see(ok(rt.cudaMemGetInfo()) < before)
    see(rt.cudaMallocHost(HUGE))
    see(rt.cudaFree(pointer))


@probe
def host_memory_freed_twice():
    for name, make, free in (
        ("pinned", lambda: rt.cudaMallocHost(8), rt.cudaFreeHost),
        ("managed", lambda: rt.cudaMallocManaged(8, 1), rt.cudaFree),
        ("driver", lambda: cu.cuMemAlloc(8), cu.cuMemFree),
    ):
        pointer = ok(make())
        see([free(pointer)[0], free(pointer)[0]], name)


@probe
def a_captured_memset_past_the_end():
    pointer = zeros()
    for name, target, size in ("past the end", pointer, 2048), ("null", 0, 8), ("pageable", pageable(), 8):
        graph = captured(
            lambda at, target=target, size=size, name=name: see(rt.cudaMemsetAsync(target, 0, size, at), name)
        )
        see(rt.cudaGraphInstantiate(graph, 0), name)


@probe
def a_graph_whose_memory_was_freed():
    pointer = zeros(64 * MIB)
    graph = captured(lambda at: rt.cudaMemsetAsync(pointer, 0, 8, at))
    executable = ok(rt.cudaGraphInstantiate(graph, 0))
    ok(rt.cudaFree(pointer))
    see(rt.cudaGraphLaunch(executable, 0))
    see(rt.cudaDeviceSynchronize())


@probe
def runtime_calls_given_a_function():
    function = int(kernel())
    see(rt.cudaFuncSetAttribute(function, rt.cudaFuncAttribute(8), 8))
    see(rt.cudaFuncSetCacheConfig(function, rt.cudaFuncCache(1)))
    see_all(rt.cudaOccupancyMaxActiveBlocksPerMultiprocessor(function, 64, 0))
    node = struct(rt.cudaKernelNodeParams, func=function, kernelParams=arguments(zeros()))
    see(rt.cudaGraphAddKernelNode(ok(rt.cudaGraphCreate(0)), None, 0, node))
    node.blockDim.x = 2048
    see(rt.cudaGraphAddKernelNode(ok(rt.cudaGraphCreate(0)), None, 0, node))


@probe
def batches_of_copies():
    pointer, handle = zeros(), stream()
    order = [struct(cu.CUmemcpyAttributes, srcAccessOrder=cu.CUmemcpySrcAccessOrder(1))]
    targets, sources = [cu.CUdeviceptr(pointer), cu.CUdeviceptr(pointer + 4)], [cu.CUdeviceptr(pageable())] * 2
    for name, at in ("legacy", 0), ("own", handle):
        see(cu.cuMemcpyBatchAsync(targets, sources, [2, 3], 2, order, [0], 1, at), name)
    see(rt.cudaStreamSynchronize(handle))
    see(read(pointer, 8, "u1"))


@probe
def resetting_during_a_capture():
    handle = stream()
    ok(rt.cudaStreamBeginCapture(handle, GLOBAL))
    see(rt.cudaDeviceReset())
    see(rt.cudaMalloc(8))
