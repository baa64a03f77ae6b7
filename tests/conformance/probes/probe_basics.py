"""What CUDA answers when things go wrong."""

import numpy as np
from harness import D2H, GLOBAL, H2D, HUGE, cu, image, kernel, launch, ok, on_thread, probe, read, rt, see


@probe
def empty_allocations():
    see(int(see(rt.cudaMalloc(0))))
    see(rt.cudaFree(0))
    see(cu.cuMemAlloc(0))
    see(cu.cuMemFree(0))


@probe
def out_of_memory_is_not_sticky():
    see(see(rt.cudaMalloc(HUGE)) is None)
    see(rt.cudaPeekAtLastError())
    see(rt.cudaMalloc(8))
    see(rt.cudaGetLastError())
    see(rt.cudaGetLastError())


@probe
def last_error_is_per_thread():
    see(rt.cudaMalloc(HUGE))
    on_thread(lambda: see(rt.cudaGetLastError()))
    see(rt.cudaGetLastError())


@probe
def driver_errors_leave_last_error_alone():
    function = kernel()
    see(cu.cuMemAlloc(HUGE))
    see(launch(function, 0, block=(2048, 1, 1)))
    see(rt.cudaGetLastError())


@probe
def bad_frees():
    pointer = ok(rt.cudaMalloc(1024))
    see(pointer % 256 == 0)
    see(rt.cudaFree(pointer + 256))
    see(rt.cudaFreeHost(pointer))
    see(rt.cudaFree(pointer))
    see(rt.cudaFree(pointer))


@probe
def rejected_launches():
    function, pointer = kernel(), ok(rt.cudaMalloc(1 << 16))
    ok(rt.cudaMemset(pointer, 0, 4))
    see(launch(function, pointer, block=(2048, 1, 1)))
    see(launch(function, pointer, grid=(0, 1, 1)))
    see(launch(function, pointer, shared=1 << 20))
    see(rt.cudaDeviceSynchronize())
    see(read(pointer))
    see(launch(function, pointer, block=(1024, 1, 1)))
    see(read(pointer))


@probe
def wrong_architecture():
    ok(rt.cudaFree(0))
    see(cu.cuModuleLoadData(image("sm_75")))
    see(cu.cuModuleLoadData(b"not an image\0"))
    see(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(image())), b"absent"))
    see(rt.cudaGetLastError())


@probe
def illegal_address_is_late_and_sticky():
    function, pointer, stream = kernel(), ok(rt.cudaMalloc(8)), ok(rt.cudaStreamCreate())
    see(launch(function, 0))
    see(rt.cudaDeviceSynchronize())
    see(rt.cudaGetLastError())
    see(rt.cudaGetLastError())
    see(rt.cudaMalloc(8))
    see(rt.cudaFree(pointer))
    see(rt.cudaStreamDestroy(stream))
    see(launch(function, pointer))
    see(rt.cudaGetDeviceCount())


@probe
def trap():
    see(launch(kernel("stop"), 0))
    see(rt.cudaDeviceSynchronize())
    see(rt.cudaMalloc(8))


@probe
def bad_copies():
    pointer, host = ok(rt.cudaMalloc(1024)), np.zeros(4096, np.uint8)
    see(rt.cudaMemcpy(pointer, host.ctypes.data, 2048, H2D))
    see(rt.cudaMemcpy(0, host.ctypes.data, 8, H2D))
    see(rt.cudaMemcpy(0, host.ctypes.data, 0, H2D))
    see(rt.cudaMemset(pointer, 0, 2048))
    see(rt.cudaMemcpy(host.ctypes.data, pointer, 1024, D2H))


@probe
def streams_and_events():
    see(rt.cudaStreamDestroy(0))
    start, end = ok(rt.cudaEventCreate()), ok(rt.cudaEventCreate())
    see(rt.cudaEventQuery(start))
    see(rt.cudaEventElapsedTime(start, end))
    see(rt.cudaStreamCreateWithFlags(0xFF))


@probe
def capture_broken_by_malloc():
    stream = ok(rt.cudaStreamCreate())
    see(rt.cudaStreamBeginCapture(stream, GLOBAL))
    see(rt.cudaMalloc(8))
    see(int(see(rt.cudaStreamIsCapturing(stream))))
    see(rt.cudaStreamEndCapture(stream))
    see(rt.cudaMalloc(8))
    see(rt.cudaStreamEndCapture(stream))


@probe
def graph_runs_only_when_launched():
    function, pointer, stream = kernel(), ok(rt.cudaMalloc(8)), ok(rt.cudaStreamCreate())
    ok(rt.cudaMemset(pointer, 0, 4))
    ok(rt.cudaStreamBeginCapture(stream, GLOBAL))
    see(launch(function, pointer, stream=stream))
    graph = see(rt.cudaStreamEndCapture(stream))
    see(read(pointer))
    executable = see(rt.cudaGraphInstantiate(graph, 0))
    see(rt.cudaGraphDestroy(graph))
    see(rt.cudaGraphLaunch(executable, stream))
    see(rt.cudaStreamSynchronize(stream))
    see(read(pointer))
    see(rt.cudaGraphExecDestroy(executable))


@probe
def driver_needs_init_and_context():
    see(cu.cuMemAlloc(8))
    see(cu.cuInit(0))
    see(cu.cuMemAlloc(8))
    context = see(cu.cuDevicePrimaryCtxRetain(ok(cu.cuDeviceGet(0))))
    see(cu.cuCtxSetCurrent(context))
    see(rt.cudaFree(int(see(cu.cuMemAlloc(8)))))


@probe
def stream_ordered_memory():
    stream = ok(rt.cudaStreamCreate())
    see(rt.cudaMallocAsync(HUGE, stream))
    see(rt.cudaGetLastError())
    see(rt.cudaFreeAsync(see(rt.cudaMallocAsync(64, stream)), stream))
    see(rt.cudaStreamSynchronize(stream))


@probe
def bad_device():
    see(rt.cudaSetDevice(99))
    see(see(rt.cudaGetDevice()))
    see(rt.cudaGetLastError())
