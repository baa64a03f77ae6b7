"""Many calls, each made in the situations that change what most calls answer."""

from functools import partial

from harness import (
    D2D,
    GLOBAL,
    H2H,
    MIB,
    RELAXED,
    arguments,
    c_function,
    captured,
    channel,
    cu,
    event,
    image,
    kernel,
    launch,
    module,
    ok,
    on_thread,
    pageable,
    physical,
    pool_properties,
    probe,
    rt,
    see,
    stream,
    zeros,
)


def calls(at):
    """For each name, a call with good arguments, which gives its work to the stream `at`."""
    function, pointer, pinned, idle, marker = kernel(), zeros(), ok(rt.cudaMallocHost(64)), stream(1), event()
    graph, pool = captured(lambda _: None), ok(rt.cudaDeviceGetDefaultMemPool(0))
    executable, context, code = ok(rt.cudaGraphInstantiate(graph, 0)), ok(cu.cuCtxGetCurrent()), module()
    registered, no_options = pageable(), (None, None, 0, None, None, 0)
    library = ok(cu.cuLibraryLoadData(image(), *no_options))
    ok(rt.cudaHostRegister(registered, 8, 0))
    ok(launch(function, pointer))
    ok(rt.cudaEventRecord(marker, 0))
    table = {
        "cuMemAlloc": (8,),
        "cuMemAllocManaged": (8, 1),
        "cuMemAllocHost": (8,),
        "cuMemAllocPitch": (8, 8, 4),
        "cuMemFree": (zeros(),),
        "cuMemFree null": (0,),
        "cuMemFree pooled": (ok(rt.cudaMallocAsync(8, 0)),),
        "cuMemFreeHost": (ok(rt.cudaMallocHost(8)),),
        "cuMemHostRegister": (pageable(), 8, 0),
        "cuMemHostUnregister": (registered,),
        "cuMemHostGetDevicePointer": (pinned, 0),
        "cuMemGetInfo": (),
        "cuMemGetAddressRange": (pointer,),
        "cuPointerGetAttribute": (cu.CUpointer_attribute(2), pointer),
        "cuMemAllocAsync": (8, at),
        "cuMemFreeAsync": (ok(rt.cudaMallocAsync(8, 0)), at),
        "cuMemPoolTrimTo": (pool, 0),
        "cuMemPoolGetAttribute": (pool, cu.CUmemPool_attribute(4)),
        "cuMemPoolDestroy": (ok(rt.cudaMemPoolCreate(pool_properties())),),
        "cuDeviceGetDefaultMemPool": (0,),
        "cuMemAddressReserve": (2 * MIB, 0, 0, 0),
        "cuMemCreate": (2 * MIB, physical(), 0),
        "cuMemRelease": (ok(cu.cuMemCreate(2 * MIB, physical(), 0)),),
        "cuMemcpyHtoD": (pointer, pageable(), 8),
        "cuMemcpyDtoH": (pageable(), pointer, 8),
        "cuMemcpyDtoD": (pointer, pointer + 8, 8),
        "cuMemsetD8": (pointer, 0, 8),
        "cuMemcpyHtoDAsync": (pointer, pageable(), 8, at),
        "cuMemcpyDtoHAsync": (pageable(), pointer, 8, at),
        "cuMemcpyAsync": (pinned, pointer, 8, at),
        "cuMemsetD8Async": (pointer, 0, 8, at),
        "cuArrayDestroy": (int(ok(rt.cudaMallocArray(channel(32), 4, 4, 0))),),
        "cuStreamCreate": (0,),
        "cuStreamDestroy": (stream(),),
        "cuStreamQuery": (at,),
        "cuStreamQuery idle": (idle,),
        "cuStreamSynchronize": (at,),
        "cuStreamSynchronize idle": (idle,),
        "cuStreamGetFlags": (at,),
        "cuStreamGetPriority": (at,),
        "cuStreamGetId": (at,),
        "cuStreamGetCtx": (at,),
        "cuStreamGetDevice": (at,),
        "cuStreamIsCapturing": (at,),
        "cuStreamWaitEvent": (at, event(), 0),
        "cuLaunchHostFunc": (at, c_function(lambda _: None), 0),
        "cuStreamAddCallback": (at, c_function(lambda *_: None, 3), 0, 0),
        "cuEventCreate": (0,),
        "cuEventRecord": (event(), at),
        "cuEventQuery": (marker,),
        "cuEventQuery unrecorded": (event(),),
        "cuEventSynchronize": (marker,),
        "cuEventElapsedTime": (marker, marker),
        "cuEventDestroy": (event(),),
        "cuModuleLoadData": (image(),),
        "cuModuleGetFunction": (code, b"add"),
        "cuModuleGetGlobal": (code, b"table"),
        "cuModuleUnload": (module(),),
        "cuLibraryLoadData": (image(), *no_options),
        "cuLibraryGetKernel": (library, b"put"),
        "cuLibraryUnload": (ok(cu.cuLibraryLoadData(image(), *no_options)),),
        "cuFuncGetName": (function,),
        "cuFuncGetAttribute": (cu.CUfunction_attribute(0), function),
        "cuLaunchKernel": (function, 1, 1, 1, 1, 1, 1, 0, at, arguments(pointer), 0),
        "cuGraphCreate": (0,),
        "cuGraphAddEmptyNode": (captured(lambda _: None), None, 0),
        "cuGraphGetNodes": (graph,),
        "cuGraphClone": (graph,),
        "cuGraphInstantiate": (graph, 0),
        "cuGraphExecUpdate": (executable, graph),
        "cuGraphUpload": (executable, at),
        "cuGraphLaunch": (executable, at),
        "cuGraphExecDestroy": (ok(rt.cudaGraphInstantiate(graph, 0)),),
        "cuGraphDestroy": (captured(lambda _: None),),
        "cuCtxSynchronize": (),
        "cuCtxGetDevice": (),
        "cuCtxGetFlags": (),
        "cuCtxGetLimit": (cu.CUlimit(0),),
        "cuCtxSetLimit": (cu.CUlimit(0), 1024),
        "cuCtxGetApiVersion": (context,),
        "cuCtxGetStreamPriorityRange": (),
        "cuDeviceGetCount": (),
        "cudaGetDevice": (),
        "cudaSetDevice": (0,),
        "cudaGetDeviceProperties": (0,),
        "cudaPointerGetAttributes": (pointer,),
        "cudaMalloc nothing": (0,),
        "cudaFree null": (0,),
        "cudaFreeHost null": (0,),
        "cudaMallocArray": (channel(32), 4, 4, 0),
        "cudaMemPoolCreate": (pool_properties(),),
        "cudaMemset nothing": (pointer, 0, 0),
        "cudaMallocHost nothing": (0,),
        "cudaMallocAsync nothing": (0, at),
        "cudaMalloc": (8,),
        "cudaMemcpy to null": (0, pointer, 8, D2D),
        "cudaMemcpy on the host": (pageable(), pageable(), 8, H2H),
        "cudaMemsetAsync": (pointer, 0, 8, at),
        "cudaStreamQuery": (idle,),
        "cudaStreamDestroy": (stream(),),
        "cudaEventQuery": (marker,),
        "cudaEventDestroy": (event(),),
        "cudaGetDeviceCount": (),
        "cudaDeviceGetAttribute": (1, 0),
        "cudaFreeArray": (ok(rt.cudaMallocArray(channel(32), 4, 4, 0)),),
        "cudaMemcpy nothing": (pointer, pointer, 0, D2D),
    }
    return prepared(table)


def prepared(table):
    """For each label, which starts with a function's name, the call with its arguments."""
    ok(rt.cudaDeviceSynchronize())
    return {label: partial(status_of, label.split()[0], *given) for label, given in table.items()}


def status_of(name, *given):
    return getattr(rt if name.startswith("cuda") else cu, name)(*given)[0]


def each_in_a_capture(mode, of_its_stream):
    at, other = stream(1), stream(1)
    for name, call in calls(at).items():
        ok(rt.cudaStreamBeginCapture(at if of_its_stream else other, mode))
        see([call(), rt.cudaStreamEndCapture(at if of_its_stream else other)[0]], name)
        rt.cudaDeviceSynchronize()


@probe
def calls_when_all_is_well():
    for name, call in calls(stream()).items():
        see(call(), name)


@probe
def calls_beside_a_global_capture():
    each_in_a_capture(GLOBAL, False)


@probe
def calls_in_a_relaxed_capture():
    each_in_a_capture(RELAXED, True)


@probe
def calls_after_a_fault():
    table = calls(stream())
    launch(kernel(), 0)
    rt.cudaDeviceSynchronize()
    for name, call in table.items():
        see(call(), name)


@probe
def calls_without_a_context():
    for name, call in calls(stream()).items():
        on_thread(lambda name=name, call=call: see(call(), name))


@probe
def calls_in_a_host_function():
    table, handle = calls(stream(1)), stream(1)
    del table["cuArrayDestroy"]  # it hangs
    ok(rt.cudaLaunchHostFunc(handle, c_function(lambda _: [see(call(), name) for name, call in table.items()]), 0))
    see(rt.cudaStreamSynchronize(handle))
