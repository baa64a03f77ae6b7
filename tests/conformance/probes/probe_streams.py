"""Streams, events and host functions."""

import threading

from harness import (
    blocked,
    c_function,
    cu,
    event,
    host_int,
    launch,
    ok,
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
def properties_of_streams():
    see_all(rt.cudaDeviceGetStreamPriorityRange())
    for priority in -100, -1, 100:
        see_all(rt.cudaStreamGetPriority(see(rt.cudaStreamCreateWithPriority(1, priority))), priority)
    for name, handle in {"null": 0, "legacy": 1, "per thread": 2, "non-blocking": stream(1)}.items():
        see_all(rt.cudaStreamGetFlags(handle), name)
        see_all(rt.cudaStreamGetDevice(handle), name)
        see(int(ok(cu.cuStreamGetCtx(handle))) == int(ok(cu.cuCtxGetCurrent())), name)
        see(rt.cudaStreamQuery(handle), name)
        see(rt.cudaStreamDestroy(handle), name)
    see(cu.cuStreamDestroy(0))
    see(cu.cuStreamCreate(2))
    see(len({ok(rt.cudaStreamGetId(handle)) for handle in (0, 1, 2, stream(), stream())}))


@probe
def flags_of_events():
    for flags in *range(9), 255:
        see(rt.cudaEventCreateWithFlags(flags), flags)
    timed, untimed, unrecorded = event(), event(2), event()
    see(rt.cudaEventRecord(timed, 0))
    see(rt.cudaEventRecord(untimed, 0))
    see(rt.cudaEventSynchronize(untimed))
    see_all(rt.cudaEventElapsedTime(timed, timed))
    see(rt.cudaEventElapsedTime(timed, untimed))
    see(rt.cudaEventElapsedTime(timed, unrecorded))
    see(rt.cudaEventSynchronize(unrecorded))
    see(rt.cudaStreamWaitEvent(0, unrecorded, 0))
    for flags in 1, 2:
        see(rt.cudaEventRecordWithFlags(timed, stream(), flags), flags)
        see(rt.cudaStreamWaitEvent(stream(), timed, flags), flags)


@probe
def null_handles():
    ok(rt.cudaFree(0))
    for name in "EventDestroy", "EventQuery", "EventSynchronize", "GraphDestroy", "GraphExecDestroy", "GraphClone":
        see([getattr(rt, f"cuda{name}")(0)[0], getattr(cu, f"cu{name}")(0)[0]], name)
    for name in "EventRecord", "EventElapsedTime", "GraphInstantiate", "GraphLaunch", "GraphUpload", "GraphExecUpdate":
        see([getattr(rt, f"cuda{name}")(0, 0)[0], getattr(cu, f"cu{name}")(0, 0)[0]], name)
    for name in "ModuleUnload", "LibraryUnload", "CtxDestroy", "CtxPushCurrent", "FuncGetName", "KernelGetFunction":
        see(getattr(cu, f"cu{name}")(0), name)
    see(rt.cudaStreamWaitEvent(0, 0, 0))
    see(cu.cuModuleGetFunction(0, b"put"))
    see(cu.cuLibraryGetKernel(0, b"put"))
    see(cu.cuFuncGetAttribute(cu.CUfunction_attribute(0), 0))
    see(rt.cudaFuncGetAttributes(0))
    see(cu.cuModuleLoadData(0))
    see(launch(0, 0))


@probe
def a_host_function_holds_up_its_stream():
    handle, other, before, after = stream(), stream(), event(), event()
    ok(rt.cudaEventRecord(before, handle))
    ok(rt.cudaEventSynchronize(before))
    with blocked(handle):
        ok(rt.cudaEventRecord(after, handle))
        see(rt.cudaStreamQuery(handle))
        see(rt.cudaPeekAtLastError())
        see(rt.cudaEventQuery(before))
        see(rt.cudaEventQuery(after))
        see(rt.cudaEventElapsedTime(before, after))
        see(rt.cudaGetLastError())
        see(rt.cudaStreamQuery(other))
        see(rt.cudaStreamQuery(0))
        see(rt.cudaStreamWaitEvent(other, after, 0))
        see(rt.cudaEventRecord(before, other))
        see(rt.cudaEventQuery(before))
    see(rt.cudaStreamSynchronize(other))
    see(rt.cudaEventQuery(after))
    see(ok(rt.cudaEventElapsedTime(after, before)) >= 0)


@probe
def the_legacy_stream_orders_blocking_streams():
    streams = {"blocking": stream(), "non-blocking": stream(1), "per thread": 2}
    events = {name: event() for name in streams}
    with blocked(0):
        for name, handle in streams.items():
            ok(rt.cudaEventRecord(events[name], handle))
        see(rt.cudaEventSynchronize(events["non-blocking"]))
        for name in streams:
            see(rt.cudaEventQuery(events[name]), name)
    see(rt.cudaDeviceSynchronize())
    with blocked(streams["non-blocking"]):
        see(rt.cudaStreamSynchronize(0))
        see(rt.cudaStreamQuery(streams["non-blocking"]))


@probe
def destroying_what_is_still_busy():
    handle, marker, pointer = stream(), event(), zeros()
    with blocked(handle):
        ok(rt.cudaMemsetAsync(pointer, 1, 4, handle))
        ok(rt.cudaEventRecord(marker, handle))
        see(rt.cudaEventDestroy(marker))
        see(rt.cudaStreamDestroy(handle))
    see(read(pointer))


@probe
def host_functions_run_in_order_on_another_thread():
    handle, calls, main = stream(), [], threading.get_ident()
    function = c_function(lambda data: calls.append([data, threading.get_ident() == main]))
    callback = c_function(lambda at, status, data: calls.append([at == int(handle), (status or 0) & 0xFFFF, data]), 3)
    see(rt.cudaLaunchHostFunc(handle, function, 1))
    see(cu.cuLaunchHostFunc(handle, function, 2))
    see(cu.cuStreamAddCallback(handle, callback, 3, 0))
    see(rt.cudaStreamAddCallback(handle, callback, 4, 1))
    see(rt.cudaStreamSynchronize(handle))
    see(calls)


@probe
def streams_write_and_wait_for_values():
    handle, flag, pointer = stream(1), ok(rt.cudaHostAlloc(8, 2)), zeros()
    host_int(flag).value = 0
    see(cu.cuStreamWaitValue32(handle, flag, 5, 0))
    see(cu.cuStreamWriteValue32(handle, pointer, 9, 0))
    see(rt.cudaStreamQuery(handle))
    host_int(flag).value = 6
    see(rt.cudaStreamSynchronize(handle))
    see(read(pointer))
    see(cu.cuStreamWriteValue64(handle, pointer + 4, 9, 0))
    see(cu.cuStreamWriteValue32(handle, 0, 9, 0))


@probe
def attributes_of_streams():
    first, second, policy = stream(), stream(), rt.cudaLaunchAttributeID(3)
    see(rt.cudaStreamGetAttribute(first, policy))
    wanted = struct(rt.cudaStreamAttrValue, syncPolicy=rt.cudaSynchronizationPolicy(3))
    see(rt.cudaStreamSetAttribute(first, policy, wanted))
    see(rt.cudaStreamCopyAttributes(second, first))
    see(see(rt.cudaStreamGetAttribute(second, policy)).syncPolicy)
    see(rt.cudaStreamGetAttribute(first, rt.cudaLaunchAttributeID(2)))
    see(
        see(rt.cudaStreamGetAttribute(ok(rt.cudaStreamCreateWithPriority(0, -2)), rt.cudaLaunchAttributeID(8))).priority
    )
