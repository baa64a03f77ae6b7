"""Graphs built by hand, their updates and their memory."""

import threading

from harness import (
    ANY,
    D2D,
    D2H,
    H2D,
    c_function,
    captured,
    cu,
    kernel,
    kernel_node,
    launch,
    newest,
    ok,
    pageable,
    pool_properties,
    probe,
    read,
    rt,
    run,
    see,
    see_all,
    struct,
    zeros,
)


def new_graph():
    ok(rt.cudaFree(0))
    return ok(rt.cudaGraphCreate(0))


def memset(pointer, value=1, **fields):
    return struct(
        rt.cudaMemsetParams, **{"dst": pointer, "value": value, "elementSize": 4, "width": 1, "height": 1} | fields
    )


@probe
def editing_edges():
    graph, other = new_graph(), new_graph()
    a, b, c, foreign = (ok(rt.cudaGraphAddEmptyNode(each, None, 0)) for each in (graph, graph, graph, other))
    add, remove = newest("cudaGraphAddDependencies"), newest("cudaGraphRemoveDependencies")
    see(rt.cudaGraphCreate(1))
    see(add(graph, [a, b], [b, c], None, 2))
    see(add(graph, [a], [b], None, 1))
    see(add(graph, [a], [a], None, 1))
    see(add(graph, [a], [foreign], None, 1))
    see(remove(graph, [a], [c], None, 1))
    see(rt.cudaGraphAddEmptyNode(graph, [a, a], 2))
    see(rt.cudaGraphAddEmptyNode(graph, [foreign], 1))
    for room in 0, 2, 5:
        status, nodes, count = rt.cudaGraphGetNodes(graph, room)
        see([status, [bool(int(node)) for node in nodes], count], room)
    see([rt.cudaGraphNodeGetDependencies(b)[-1], rt.cudaGraphNodeGetDependentNodes(b)[-1]])
    see(add(graph, [c], [a], None, 1))
    see(rt.cudaGraphInstantiate(graph, 0))
    see(rt.cudaGraphDestroyNode(b))
    see(rt.cudaGraphGetEdges(graph)[-1])
    see(run(see(rt.cudaGraphInstantiate(graph, 0))))


@probe
def instantiating():
    graph = new_graph()
    for flags in 0, 1, 2, 8, 16:
        if executable := see(rt.cudaGraphInstantiate(graph, flags), flags):
            see_all(rt.cudaGraphExecGetFlags(executable), flags)
    parameters = struct(rt.cudaGraphInstantiateParams, flags=2, result_out=rt.cudaGraphInstantiateResult(1))
    executable = see(rt.cudaGraphInstantiateWithParams(graph, parameters))
    see(parameters.result_out)
    see(rt.cudaGraphUpload(executable, 0))
    see(run(executable))


@probe
def kernel_nodes():
    function, pointer, graph = kernel("add"), zeros(), new_graph()
    see(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(function, pointer, threads=2048)))
    see(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(function, pointer, threads=0)))
    see(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(0, pointer)))
    node = see(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(function, pointer, 1)))
    found = see(cu.cuGraphKernelNodeGetParams(node))
    see([int(found.func) == int(function), found.blockDimX, read(read(found.kernelParams + 8, dtype="u8"))])
    see(cu.cuGraphMemsetNodeGetParams(node))
    executable = ok(cu.cuGraphInstantiate(graph, 0))
    see(cu.cuGraphKernelNodeSetParams(node, kernel_node(function, pointer, 10)))
    see([run(executable)[0], read(pointer)])
    see(cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_node(function, pointer, 100)))
    see([run(executable)[0], read(pointer)])
    see(cu.cuGraphNodeSetEnabled(executable, node, 0))
    see_all(cu.cuGraphNodeGetEnabled(executable, node))
    see([run(executable)[0], read(pointer)])
    later = ok(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(function, pointer)))
    see(cu.cuGraphExecKernelNodeSetParams(executable, later, kernel_node(function, pointer)))
    see(cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_node(function, pointer, threads=2048)))


@probe
def copy_memset_and_host_nodes():
    pointer, graph, calls = zeros(), new_graph(), []
    for fields in (
        {"elementSize": 3},
        {"width": 0},
        {"height": 0},
        {"width": 999},
        {"elementSize": 1, "value": 256},
        {"dst": 0},
    ):
        see(rt.cudaGraphAddMemsetNode(new_graph(), None, 0, memset(pointer, **fields)), fields)
    see(rt.cudaGraphAddMemcpyNode1D(new_graph(), None, 0, pointer, pointer + 8, 0, D2D))
    see(rt.cudaGraphAddMemcpyNode1D(new_graph(), None, 0, pointer, pageable(), 2048, H2D))
    see(rt.cudaGraphAddHostNode(new_graph(), None, 0, rt.cudaHostNodeParams()))
    see(rt.cudaGraphAddEventRecordNode(new_graph(), None, 0, 0))
    first = see(rt.cudaGraphAddMemsetNode(graph, None, 0, memset(pointer, 5)))
    second = see(rt.cudaGraphAddMemcpyNode1D(graph, [first], 1, pointer + 4, pointer, 4, D2D))
    host = struct(rt.cudaHostNodeParams, fn=c_function(calls.append), userData=9)
    third = see(rt.cudaGraphAddHostNode(graph, [second], 1, host))
    see([ok(rt.cudaGraphNodeGetType(node)) for node in (first, second, third)])
    see(see(rt.cudaGraphMemsetNodeGetParams(first)).value)
    found = see(rt.cudaGraphMemcpyNodeGetParams(second))
    see([found.extent.width, found.kind, found.dstPtr.ptr - pointer])
    executable = ok(rt.cudaGraphInstantiate(graph, 0))
    see([run(executable)[0], read(pointer, 2), calls])
    see(rt.cudaGraphExecMemsetNodeSetParams(executable, first, memset(pointer, 6)))
    see(rt.cudaGraphExecMemsetNodeSetParams(executable, second, memset(pointer, 6)))
    see(rt.cudaGraphExecMemcpyNodeSetParams1D(executable, second, pointer + 8, pointer, 4, D2D))
    see(rt.cudaGraphExecMemcpyNodeSetParams1D(executable, second, pageable(), pointer, 4, D2H))
    see(rt.cudaGraphNodeSetEnabled(executable, third, 0))
    see([run(executable)[0], read(pointer, 3)])
    general = struct(rt.cudaGraphNodeParams, type=rt.cudaGraphNodeType(2), memset__dst=pointer, memset__value=8)
    general.memset.elementSize = general.memset.width = general.memset.height = 1
    see(newest("cudaGraphAddNode")(graph, [third], None, 1, general))
    see([run(ok(rt.cudaGraphInstantiate(graph, 0)))[0], read(pointer)])


@probe
def children_and_clones():
    function, pointer, parent = kernel("add"), zeros(), new_graph()
    child = captured(lambda at: launch(function, pointer, stream=at))
    node = see(rt.cudaGraphAddChildGraphNode(parent, None, 0, child))
    see(rt.cudaGraphAddChildGraphNode(parent, [node], 1, child))
    see(rt.cudaGraphDestroy(child))
    inner = see(rt.cudaGraphChildGraphNodeGetGraph(node))
    see(rt.cudaGraphGetNodes(inner)[-1])
    clone = see(rt.cudaGraphClone(parent))
    see(rt.cudaGraphNodeFindInClone(node, clone))
    see(rt.cudaGraphNodeFindInClone(node, new_graph()))
    see([run(ok(rt.cudaGraphInstantiate(clone, 0)))[0], read(pointer)])
    see(rt.cudaGraphDestroy(inner))


@probe
def updating_executables():
    add, put, pointer = kernel("add"), kernel(), zeros()
    executable = ok(rt.cudaGraphInstantiate(captured(lambda at: launch(add, pointer, 1, stream=at)), 0))
    for name, work in {
        "arguments": lambda at: launch(add, pointer, 10, stream=at),
        "function": lambda at: launch(put, pointer, 3, block=(2, 1, 1), stream=at),
        "type": lambda at: rt.cudaMemsetAsync(pointer, 0, 4, at),
        "more": lambda at: [launch(add, pointer, stream=at) for _ in range(2)],
        "empty": lambda at: None,
    }.items():
        see([rt.cudaGraphExecUpdate(executable, captured(work))[0], run(executable)[0], read(pointer, 2)], name)
    executable = ok(
        rt.cudaGraphInstantiate(captured(lambda at: rt.cudaMemcpyAsync(pointer, pointer + 64, 4, ANY, at)), 0)
    )
    for name, target, size in ("size", pointer, 8), ("kind of memory", ok(rt.cudaMallocHost(8)), 8):
        graph = captured(lambda at, target=target, size=size: rt.cudaMemcpyAsync(target, pointer + 64, size, ANY, at))
        see(rt.cudaGraphExecUpdate(executable, graph), name)


@probe
def memory_of_graphs():
    function, out, pointers = kernel(), zeros(), []

    def work(handle):
        pointers.append(ok(rt.cudaMallocAsync(64, handle)))
        see(launch(function, pointers[0], stream=handle))
        see(rt.cudaMemcpyAsync(out, pointers[0], 4, D2D, handle))
        see(rt.cudaFreeAsync(pointers[0], handle))

    graph = captured(work)
    see([ok(rt.cudaGraphNodeGetType(node)) for node in ok(rt.cudaGraphGetNodes(graph, 4))])
    executable = see(rt.cudaGraphInstantiate(graph, 0))
    see([run(executable)[0], run(executable)[0], read(out)])
    see(rt.cudaGraphInstantiate(graph, 0))
    see(rt.cudaGraphClone(graph))
    see(rt.cudaGraphAddChildGraphNode(new_graph(), None, 0, graph))
    see(rt.cudaGraphDestroyNode(ok(rt.cudaGraphGetNodes(graph, 4))[1]))
    see(rt.cudaFree(pointers[0]))
    see(rt.cudaDeviceGraphMemTrim(0))


@probe
def memory_that_outlives_its_graph():
    for flags in 0, 1:
        graph = new_graph()
        wanted = struct(rt.cudaMemAllocNodeParams, poolProps=pool_properties(), bytesize=64)
        see(rt.cudaGraphAddMemAllocNode(graph, None, 0, wanted))
        see(rt.cudaGraphAddMemFreeNode(graph, None, 0, zeros()))
        executable = ok(rt.cudaGraphInstantiate(graph, flags))
        see(run(executable))
        see(rt.cudaMemset(wanted.dptr, 1, 4))
        see(rt.cudaGraphLaunch(executable, 0), flags)
        see(rt.cudaFree(wanted.dptr))
        see(run(executable))
        see([rt.cudaGraphExecDestroy(executable)[0], rt.cudaGraphDestroy(graph)[0]])
        see(rt.cudaFreeAsync(wanted.dptr, 0))


@probe
def a_fault_inside_a_graph():
    function = kernel()
    executable = ok(rt.cudaGraphInstantiate(captured(lambda at: launch(function, 0, stream=at)), 0))
    see(run(executable))
    see(rt.cudaGraphLaunch(executable, 0))


@probe
def user_objects():
    graph, destroyed = new_graph(), threading.Event()
    destructor = c_function(lambda _: destroyed.set())
    see(rt.cudaUserObjectCreate(1, destructor, 0, 1))
    see(rt.cudaUserObjectCreate(1, destructor, 1, 0))
    handle = see(rt.cudaUserObjectCreate(1, destructor, 1, 1))
    see(rt.cudaGraphRetainUserObject(graph, handle, 1, 0))
    see(rt.cudaUserObjectRelease(handle, 1))
    executable = ok(rt.cudaGraphInstantiate(graph, 0))
    see(rt.cudaGraphDestroy(graph))
    see(destroyed.wait(0.02))
    see(rt.cudaGraphExecDestroy(executable))
    see(destroyed.wait(3))
