"""Conditional nodes of graphs, and the memory that graphs hold."""

from harness import (
    RELAXED,
    cu,
    kernel,
    kernel_node,
    launch,
    newest,
    ok,
    probe,
    read,
    rt,
    run,
    see,
    stream,
    struct,
    zeros,
)

IF, WHILE, SWITCH = range(3)
ASSIGN_DEFAULT = 1
# Counts in p[0], and goes on until that is v. The handle is at p + 2.
REPEAT = b""".version 8.3
.target sm_75
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry repeat(.param .u64 p, .param .u32 v) {
  .reg .b64 at, h; .reg .b32 x, y; .param .b64 handle; .param .b32 value;
  ld.param.u64 at, [p]; ld.param.u32 y, [v]; ld.global.u32 x, [at]; add.s32 x, x, 1; st.global.u32 [at], x;
  set.lt.u32.s32 x, x, y; ld.global.u64 h, [at+8]; st.param.b64 [handle], h; st.param.b32 [value], x;
  call cudaGraphSetConditional, (handle, value); ret;
}\0"""


def graph_and_handle(default=0, flags=ASSIGN_DEFAULT):
    ok(rt.cudaFree(0))
    graph = ok(cu.cuGraphCreate(0))
    return graph, ok(cu.cuGraphConditionalHandleCreate(graph, ok(cu.cuCtxGetCurrent()), default, flags))


def add_node(graph, parameters, after=()):
    return newest("cuGraphAddNode", cu)(graph, list(after), None, len(after), parameters)


def conditional(handle, kind, size=1):
    fields = {"handle": handle, "type": cu.CUgraphConditionalNodeType(kind), "size": size}
    fields["ctx"] = ok(cu.cuCtxGetCurrent())
    named = {f"conditional__{name}": value for name, value in fields.items()}
    return struct(cu.CUgraphNodeParams, type=cu.CUgraphNodeType(13), **named)


def adding(graph, pointer, value):
    return ok(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(kernel("add"), pointer, value)))


@probe
def conditions_choose_a_body():
    for kind, size in (IF, 1), (IF, 2), (SWITCH, 3):
        for default in range(4):
            (graph, handle), pointer = graph_and_handle(default), zeros()
            ok(add_node(graph, parameters := conditional(handle, kind, size)))
            for index, body in enumerate(parameters.conditional.phGraph_out):
                adding(body, pointer, 10**index)
            ok(run(ok(cu.cuGraphInstantiate(graph, 0))))
            see(read(pointer), (kind, size, default))


@probe
def a_kernel_ends_a_loop():
    (graph, handle), pointer = graph_and_handle(1), zeros()
    ok(cu.cuMemcpyHtoD(pointer + 8, int(handle).to_bytes(8, "little"), 8))
    node = see(add_node(graph, parameters := conditional(handle, WHILE)))
    see(ok(cu.cuGraphNodeGetType(node)))
    (body,), capturing = parameters.conditional.phGraph_out, stream()
    function = ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(REPEAT)), b"repeat"))
    ok(rt.cudaStreamBeginCaptureToGraph(capturing, body, None, None, 0, RELAXED))
    ok(launch(function, pointer, 5, stream=capturing))
    ok(rt.cudaStreamEndCapture(capturing))
    executable = see(cu.cuGraphInstantiate(graph, 0))
    for again in range(2):
        see(run(executable), again)
        see(read(pointer), again)
    see(cu.cuGraphExecUpdate(executable, graph))
    see(cu.cuGraphDestroy(graph))
    see(run(executable))
    see(read(pointer))


@probe
def what_conditional_nodes_refuse():
    graph, handle = graph_and_handle()
    see(cu.cuGraphConditionalHandleCreate(graph, ok(cu.cuCtxGetCurrent()), 0, 2))
    see(cu.cuGraphInstantiate(graph, 0))
    for kind, size in (IF, 0), (IF, 3), (WHILE, 2), (SWITCH, 0):
        see(add_node(graph, conditional(handle, kind, size)), (kind, size))
    see(add_node(graph, conditional(0, IF)))
    see(add_node(graph, parameters := conditional(handle, IF)))
    see(add_node(graph, conditional(handle, IF)))
    (body,) = parameters.conditional.phGraph_out
    see(cu.cuGraphClone(graph))
    see(cu.cuGraphAddChildGraphNode(ok(cu.cuGraphCreate(0)), None, 0, graph))
    see(cu.cuGraphInstantiate(graph, 0))
    see(cu.cuGraphInstantiate(graph, 0))
    see(cu.cuGraphDestroy(body))


@probe
def what_a_conditional_body_may_hold():
    graph, handle = graph_and_handle()
    ok(add_node(graph, parameters := conditional(handle, IF)))
    (body,) = parameters.conditional.phGraph_out
    see(cu.cuGraphAddEventRecordNode(body, None, 0, ok(cu.cuEventCreate(0))))
    see(cu.cuGraphInstantiate(graph, 0))


@probe
def memory_held_by_graphs():
    def held():
        return [ok(rt.cudaDeviceGetGraphMemAttribute(0, rt.cudaGraphMemAttributeType(which))) for which in range(4)]

    capturing = stream()
    see(held(), "at first")
    ok(rt.cudaStreamBeginCapture(capturing, RELAXED))
    ok(rt.cudaFreeAsync(ok(rt.cudaMallocAsync(100, capturing)), capturing))
    executable = ok(rt.cudaGraphInstantiate(graph := ok(rt.cudaStreamEndCapture(capturing)), 0))
    see(held(), "instantiated")
    ok(run(executable))
    see(held(), "run")
    ok(rt.cudaGraphExecDestroy(executable))
    ok(rt.cudaGraphDestroy(graph))
    see(held(), "destroyed")
    ok(rt.cudaDeviceGraphMemTrim(0))
    see(held(), "trimmed")
    for which, value in (0, 0), (1, 1), (1, 0), (3, 0):
        see(cu.cuDeviceSetGraphMemAttribute(0, cu.CUgraphMem_attribute(which), cu.cuuint64_t(value)), (which, value))
    see(held(), "reset")
