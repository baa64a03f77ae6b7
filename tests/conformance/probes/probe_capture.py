"""Stream capture."""

from harness import (
    D2D,
    D2H,
    GLOBAL,
    H2D,
    HUGE,
    RELAXED,
    THREAD_LOCAL,
    c_function,
    captured,
    event,
    host_int,
    kernel,
    launch,
    newest,
    ok,
    on_thread,
    pageable,
    probe,
    read,
    rt,
    run,
    see,
    see_all,
    stream,
    zeros,
)


def capturing(mode=GLOBAL, flags=0):
    handle = stream(flags)
    ok(rt.cudaStreamBeginCapture(handle, mode))
    return handle


def shape(graph):
    return [rt.cudaGraphGetNodes(graph)[-1], rt.cudaGraphGetRootNodes(graph)[-1], rt.cudaGraphGetEdges(graph)[-1]]


def join(waiter, source):
    ok(rt.cudaEventRecord(marker := event(), source))
    return rt.cudaStreamWaitEvent(waiter, marker, 0)


@probe
def beginning_and_ending_captures():
    for handle in 0, 1, 2:
        see(rt.cudaStreamBeginCapture(handle, GLOBAL), handle)
        see(rt.cudaStreamEndCapture(handle), handle)
    see(rt.cudaStreamBeginCapture(stream(), 7))
    handle = capturing()
    see(rt.cudaStreamBeginCapture(handle, GLOBAL))
    see_all(rt.cudaStreamIsCapturing(handle))
    see(shape(see(rt.cudaStreamEndCapture(handle))))
    see_all(rt.cudaStreamIsCapturing(handle))


@probe
def each_mode_on_each_thread():
    def on_other_thread(own_mode, case):
        ok(rt.cudaThreadExchangeStreamCaptureMode(own_mode))
        see(rt.cudaMalloc(8), case)

    for mode in GLOBAL, THREAD_LOCAL, RELAXED:
        for own_mode in GLOBAL, THREAD_LOCAL, RELAXED:
            case = int(mode), int(own_mode)
            handle = capturing(mode)
            on_thread(lambda own_mode=own_mode, case=case: on_other_thread(own_mode, case))
            see(rt.cudaStreamEndCapture(handle), case)
            handle = capturing(mode)
            see_all(rt.cudaThreadExchangeStreamCaptureMode(own_mode), case)
            see(rt.cudaMalloc(8), case)
            see(rt.cudaStreamEndCapture(handle), case)
            ok(rt.cudaThreadExchangeStreamCaptureMode(GLOBAL))


@probe
def ending_on_another_thread():
    for mode in RELAXED, THREAD_LOCAL, GLOBAL:
        handle = capturing(mode)
        on_thread(lambda handle=handle: see(rt.cudaStreamEndCapture(handle)))
        see_all(rt.cudaStreamIsCapturing(handle))
        see(rt.cudaStreamEndCapture(handle))
        see(rt.cudaMalloc(8))


@probe
def an_invalidated_capture():
    function, pointer, marker, handle = kernel(), zeros(), event(), capturing()
    see(rt.cudaStreamSynchronize(handle))
    see(launch(function, pointer, stream=handle))
    see(launch(function, pointer, block=(2048, 1, 1), stream=handle))
    see(rt.cudaMemsetAsync(pointer, 0, 4, handle))
    see(rt.cudaMallocAsync(8, handle))
    see(rt.cudaEventRecord(marker, handle))
    see(rt.cudaStreamWaitEvent(stream(), marker, 0))
    see(rt.cudaStreamSynchronize(handle))
    see(rt.cudaStreamQuery(handle))
    see(rt.cudaMalloc(8))
    see(rt.cudaDeviceSynchronize())
    see(rt.cudaMemset(pointer, 0, 4))
    see(rt.cudaStreamBeginCapture(handle, GLOBAL))
    see_all(rt.cudaStreamGetCaptureInfo(handle)[:2])
    see(rt.cudaStreamEndCapture(handle))
    see(rt.cudaGetLastError())
    see(launch(function, pointer, stream=handle))
    see(read(pointer))


@probe
def bad_calls_in_a_capture():
    function, pointer = kernel(), zeros()
    for name, call in {
        "too many threads": lambda at: launch(function, pointer, block=(2048, 1, 1), stream=at),
        "null kernel": lambda at: launch(0, pointer, stream=at),
        "copy to null": lambda at: rt.cudaMemcpyAsync(0, pointer, 8, H2D, at),
        "copy past the end": lambda at: rt.cudaMemcpyAsync(pointer, pageable(), 2048, H2D, at),
        "huge allocation": lambda at: rt.cudaMallocAsync(HUGE, at),
        "free of other memory": lambda at: rt.cudaFreeAsync(pointer, at),
        "null event": lambda at: rt.cudaEventRecord(0, at),
    }.items():
        handle = capturing(RELAXED)
        see([call(handle)[0], rt.cudaStreamEndCapture(handle)[0]], name)


@probe
def the_legacy_stream_during_a_capture():
    function, pointer = kernel(), zeros()
    for flags in 0, 1:
        for name, call in {
            "launch": lambda: launch(function, pointer),
            "copy": lambda: rt.cudaMemcpy(pageable(), pointer, 4, D2H),
            "memset": lambda: rt.cudaMemset(pointer, 0, 4),
            "record": lambda: rt.cudaEventRecord(event(), 0),
            "synchronize": lambda: rt.cudaStreamSynchronize(0),
            "query": lambda: rt.cudaStreamQuery(0),
            "is capturing": lambda: rt.cudaStreamIsCapturing(0),
            "synchronize the device": rt.cudaDeviceSynchronize,
        }.items():
            handle = capturing(RELAXED, flags)
            see([call()[0], rt.cudaStreamEndCapture(handle)[0]], (name, flags))


@probe
def forking_and_joining():
    function, pointer, side, origin = kernel(), zeros(), stream(), capturing()
    ok(launch(function, pointer, stream=origin))
    see(join(side, origin))
    see_all(rt.cudaStreamIsCapturing(side))
    see(rt.cudaStreamGetCaptureInfo(side)[2] == rt.cudaStreamGetCaptureInfo(origin)[2])
    ok(launch(function, pointer + 4, 8, stream=side))
    ok(launch(function, pointer + 8, 9, stream=origin))
    see(join(origin, side))
    see(rt.cudaStreamGetCaptureInfo(origin)[-1])
    ok(rt.cudaMemcpyAsync(pointer + 12, pointer + 4, 4, D2D, origin))
    graph = see(rt.cudaStreamEndCapture(origin))
    see_all(rt.cudaStreamIsCapturing(side))
    see(shape(graph))
    see(run(ok(rt.cudaGraphInstantiate(graph, 0))))
    see(read(pointer, 4))


@probe
def forks_that_go_wrong():
    function, pointer = kernel(), zeros()
    for works in False, True:
        side, origin = stream(), capturing()
        ok(join(side, origin))
        if works:
            ok(launch(function, pointer, stream=side))
        see(rt.cudaStreamEndCapture(origin), works)
        see_all(rt.cudaStreamIsCapturing(origin), works)
        see_all(rt.cudaStreamIsCapturing(side), works)
    side, origin = stream(), capturing()
    ok(join(side, origin))
    see(rt.cudaStreamEndCapture(side))
    see_all(rt.cudaStreamIsCapturing(side))
    see(rt.cudaStreamEndCapture(origin))
    first, second = capturing(), capturing()
    see(join(first, second))
    see([rt.cudaStreamEndCapture(first)[0], rt.cudaStreamEndCapture(second)[0]])
    for flags in 0, 1:
        outside, origin = stream(), capturing(flags=flags)
        see(join(origin, outside), flags)
        see(rt.cudaStreamEndCapture(origin), flags)
        origin = capturing(flags=flags)
        see(join(0, origin), flags)
        see(rt.cudaStreamEndCapture(origin), flags)


@probe
def captured_events():
    marker = event()
    for name, call in {
        "query": lambda: rt.cudaEventQuery(marker),
        "synchronize": lambda: rt.cudaEventSynchronize(marker),
        "elapsed": lambda: rt.cudaEventElapsedTime(marker, marker),
    }.items():
        handle = capturing(RELAXED)
        ok(rt.cudaEventRecord(marker, handle))
        see([call()[0], rt.cudaStreamEndCapture(handle)[0], call()[0]], name)
    see(rt.cudaStreamWaitEvent(stream(), marker, 0))
    see(rt.cudaEventRecord(marker, 0))
    see(rt.cudaEventSynchronize(marker))
    graph = captured(lambda at: (rt.cudaEventRecordWithFlags(marker, at, 1), rt.cudaStreamWaitEvent(at, marker, 1)))
    see([ok(rt.cudaGraphNodeGetType(node)) for node in ok(rt.cudaGraphGetNodes(graph, 2))])
    see(run(ok(rt.cudaGraphInstantiate(graph, 0))))


@probe
def destroying_a_capturing_stream():
    handle = capturing()
    see(rt.cudaStreamDestroy(handle))
    see(rt.cudaMalloc(8))
    see(rt.cudaDeviceSynchronize())


@probe
def a_graph_reads_host_memory_when_it_runs():
    pointer, host = zeros(), pageable()

    def work(handle):
        see(rt.cudaMemcpyAsync(pointer, host, 4, H2D, handle))
        see(rt.cudaMemcpyAsync(host + 4, pointer, 4, D2H, handle))
        see(rt.cudaMemcpyAsync(pointer, host, 0, H2D, handle))
        see(rt.cudaMemsetAsync(pointer, 0, 0, handle))

    graph = captured(work)
    see(shape(graph))
    executable = ok(rt.cudaGraphInstantiate(graph, 0))
    for value in 5, 6:
        host_int(host).value = value
        see(run(executable))
        see(host_int(host + 4).value)
    calls = []
    graph = captured(lambda at: see(rt.cudaLaunchHostFunc(at, c_function(calls.append), 3)))
    see(calls)
    see([run(ok(rt.cudaGraphInstantiate(graph, 0)))[0], calls])  # only once: the bindings then free their wrapper


@probe
def capturing_into_a_graph():
    function, pointer, graph, handle = kernel("add"), zeros(), ok(rt.cudaGraphCreate(0)), stream()
    first = ok(rt.cudaGraphAddEmptyNode(graph, None, 0))
    update = newest("cudaStreamUpdateCaptureDependencies")
    see(update(handle, [first], None, 1, 0))
    see(rt.cudaStreamBeginCaptureToGraph(handle, graph, [first], None, 1, RELAXED))
    ok(launch(function, pointer, stream=handle))
    see(update(handle, None, None, 0, 1))
    ok(rt.cudaMemsetAsync(pointer + 4, 1, 4, handle))
    see(rt.cudaGraphDestroy(graph))
    see(int(see(rt.cudaStreamEndCapture(handle)) or 0) == int(graph))
    see(shape(graph))
