"""The nodes of graphs. Each kind is a row: how its parameters become work, and how its work reads back."""

from collections.abc import Callable
from operator import attrgetter
from struct import pack
from typing import Any, NamedTuple

from faultcuda._catalog import MOVE_CHILD_GRAPH, NodeType
from faultcuda._errors import Unmodelled
from faultcuda._sim.api.copies import copy_1d, copy_3d, copy_fields, make_fill
from faultcuda._sim.api.executables import replace_step
from faultcuda._sim.api.graphs import nodes_of
from faultcuda._sim.api.launches import dimensions, launch_of
from faultcuda._sim.api.memory import graph_allocation_at
from faultcuda._sim.api.pools import device_at, graph_allocation
from faultcuda._sim.model.code import KernelLaunch
from faultcuda._sim.model.enums import AllocationType, ConditionalType, LocationType
from faultcuda._sim.model.graphs import Allocate, ChildGraph, Condition, Conditional, Free, Graph, Node
from faultcuda._sim.model.streams import Event, RecordEvent, WaitEvent
from faultcuda._sim.model.transfers import Fill, PitchedPointer
from faultcuda._sim.model.work import NO_WORK, HostFunction, Work
from faultcuda._sim.status import INVALID_VALUE, NOT_SUPPORTED, StatusError, require
from faultcuda._sim.table import ApiCall, Needs, Struct, api


def _kernel(call: ApiCall, given: Struct) -> KernelLaunch:
    require(given)
    function = given.func or getattr(given, "kern", 0)
    grid, block = dimensions(given)
    return launch_of(call, None, function, grid, block, given.sharedMemBytes, given.kernelParams, given.extra)


def _kernel_fields(call: ApiCall, work: Work) -> dict[str, Any]:
    if not isinstance(work, KernelLaunch):
        raise Unmodelled("The simulator does not model the kernels of a library's call. Run this on a GPU.")
    host, parameters = call.machine.host, work.function.kernel.parameters
    if not work.exposed:
        work.exposed = host.allocate(8 * len(parameters) + 16 + len(work.parameters))
        start = work.exposed + 8 * len(parameters) + 8 * (len(parameters) % 2)
        table = pack(f"{len(parameters)}Q", *(start + each.offset for each in parameters))
        host.write(work.exposed, memoryview(bytearray(table.ljust(start - work.exposed, b"\0") + work.parameters)))
    library = work.function.module.library if call.runtime else None  # the runtime speaks of kernels
    function = (library and library.kernels.get(work.function.kernel.name)) or work.function
    fields = {"func": function.handle, "sharedMemBytes": work.shared, "kernelParams": work.exposed}
    for name, sizes in ("gridDim", work.grid), ("blockDim", work.block):
        by_axis = dict(zip("xyz", sizes, strict=True))
        fields |= {name: by_axis} | {name + axis.upper(): size for axis, size in by_axis.items()}  # type: ignore[arg-type]
    return fields


def _memset(call: ApiCall, given: Struct, context: int = 0) -> Fill | None:
    require(given and given.elementSize in (1, 2, 4))
    extent = (given.width * given.elementSize, given.height, 1)
    work = make_fill(call, PitchedPointer(given.dst, given.pitch), given.value, given.elementSize, extent)
    require(work and work.fits)
    return work


def _memset_fields(call: ApiCall, work: Fill) -> dict[str, int]:
    element, (width, height, _) = len(work.pattern), work.extent
    fields = {"dst": int(work.target.address), "pitch": work.target.pitch, "width": width // element, "height": height}
    return fields | {"value": int.from_bytes(work.pattern, "little"), "elementSize": element}


def _host(call: ApiCall, given: Struct) -> HostFunction:
    require(given and given.fn)
    return HostFunction(call.machine.host, given.fn, given.userData)


def _child(call: ApiCall, handle: int, ownership: int = 0) -> ChildGraph:
    graph = call.get(Graph, handle)
    require(not graph.is_moved, NOT_SUPPORTED)
    if ownership == MOVE_CHILD_GRAPH:
        require(not any(isinstance(node.work, Conditional) for node in graph.nodes), NOT_SUPPORTED)
        graph.is_moved = True
        return ChildGraph(graph)
    require(not graph.is_single_use, NOT_SUPPORTED)
    return ChildGraph(call.machine.clone(graph))


def _allocation(call: ApiCall, given: Struct) -> Allocate:
    require(given and given.bytesize and given.poolProps.allocType == AllocationType.PINNED)
    device = device_at(call, given.poolProps.location)
    if device is None:
        raise StatusError(INVALID_VALUE)
    work = graph_allocation(call, device, given.bytesize)
    given.dptr = work.block.base
    return work


def _allocation_fields(call: ApiCall, work: Allocate) -> dict[str, Any]:
    pool = {
        "allocType": AllocationType.PINNED,
        "location": {"type": LocationType.DEVICE, "id": work.block.device.ordinal},
    }
    return {"poolProps": pool, "bytesize": work.block.size, "dptr": work.block.base}


def _conditional(call: ApiCall, given: Struct) -> Conditional:
    condition = call.get(Condition, given.handle)
    require(
        not condition.is_used
        and 0
        < given.size
        <= {ConditionalType.IF: 2, ConditionalType.WHILE: 1, ConditionalType.SWITCH: 1 << 16}.get(given.type, 0)
    )
    condition.is_used, bodies = True, [call.machine.add(Graph()) for _ in range(given.size)]
    for body in bodies:
        body.is_child = True
    work = Conditional(condition, given.type, bodies)
    given.phGraph_out = _conditional_fields(call, work)["phGraph_out"]
    return work


def _conditional_fields(call: ApiCall, work: Conditional) -> dict[str, int]:
    host, table = call.machine.host, bytearray(pack(f"{len(work.graphs)}Q", *(each.handle for each in work.graphs)))
    host.write(address := host.allocate(len(table)), memoryview(table))
    return {"handle": work.condition.handle, "type": work.kind, "size": len(work.graphs), "phGraph_out": address}


class NodeKind(NamedTuple):
    node_type: int
    make: Callable[..., Work | None]
    read: Callable[[ApiCall, Any], Any]
    in_union: str  # where a cudaGraphNodeParams has what `make` takes and `read` gives
    getter: str = "GetParams"
    setter: str = "SetParams"


NODE_KINDS = {
    "Kernel": NodeKind(NodeType.KERNEL, _kernel, _kernel_fields, "kernel"),
    "Memcpy": NodeKind(
        NodeType.MEMCPY, lambda call, given, context=0: copy_3d(call, given), copy_fields, "memcpy.copyParams"
    ),
    "Memset": NodeKind(NodeType.MEMSET, _memset, _memset_fields, "memset"),
    "Host": NodeKind(NodeType.HOST, _host, lambda _, work: {"fn": work.function, "userData": int(work.data)}, "host"),
    "ChildGraph": NodeKind(NodeType.GRAPH, _child, lambda _, work: work.graph.handle, "graph.graph", "GetGraph"),
    "EventWait": NodeKind(
        NodeType.WAIT_EVENT,
        lambda call, event: WaitEvent(call.get(Event, event, INVALID_VALUE)),
        lambda _, work: work.event.handle,
        "eventWait.event",
        "GetEvent",
        "SetEvent",
    ),
    "EventRecord": NodeKind(
        NodeType.EVENT_RECORD,
        lambda call, event: RecordEvent(call.get(Event, event, INVALID_VALUE)),
        lambda _, work: work.event.handle,
        "eventRecord.event",
        "GetEvent",
        "SetEvent",
    ),
    "MemAlloc": NodeKind(NodeType.MEM_ALLOC, _allocation, _allocation_fields, "alloc", setter=""),
    "MemFree": NodeKind(
        NodeType.MEM_FREE,
        lambda call, address: Free(call.machine.memory, graph_allocation_at(call, address)),
        lambda _, work: work.block.base,
        "free.dptr",
        setter="",
    ),
}
# A conditional node has no functions of its own.
_ALL_KINDS = [*NODE_KINDS.values(), NodeKind(NodeType.CONDITIONAL, _conditional, _conditional_fields, "conditional")]


def _from_union(call: ApiCall, union: Struct) -> Work | None:
    require(union)
    if union.type == NO_WORK.node_type:
        return NO_WORK
    if union.type == NodeType.GRAPH:  # Bindings before 12.9 have no such field.
        return _child(call, union.graph.graph, getattr(union.graph, "ownership", 0))
    for kind in _ALL_KINDS:
        if kind.node_type == union.type:
            return kind.make(call, attrgetter(kind.in_union)(union))
    raise Unmodelled(f"The simulator does not model graph nodes of type {union.type}. Run this on a GPU.")


@api("cudaGraphNodeGetParams cuGraphNodeGetParams", Needs.CONTEXT)
def to_union(call: ApiCall, handle: int) -> dict[str, Any]:
    work = call.get(Node, handle).work
    fields: dict[str, Any] = {}
    for kind in _ALL_KINDS:
        if kind.node_type == work.node_type:
            fields = kind.read(call, work)
            for name in reversed(kind.in_union.split(".")):
                fields = {name: fields}
    return {"type": work.node_type} | fields


def _declare(adding: str, setting: str, setting_in_executable: str, make: Callable[..., Work | None]) -> None:
    """Register the functions that add and set one kind of node, each named by what follows `cuGraph`, or empty."""

    def made(call: ApiCall, parameters: tuple[Any, ...], like: Node | None = None) -> Work:
        work = make(call, *parameters)
        if work is None or (like and like.work.node_type != work.node_type):
            raise StatusError(INVALID_VALUE)
        return work

    def add(call: ApiCall, handle: int, after: list[int], *rest: Any) -> int:
        graph = call.get(Graph, handle)
        dependencies = nodes_of(call, graph, after)
        parameters = rest[2:] if make is _from_union else rest[1:]  # past the edges' data and the count
        return call.machine.add_node(graph, made(call, parameters), dependencies).handle

    def set_in_graph(call: ApiCall, handle: int, *parameters: Any) -> None:
        node = call.get(Node, handle)
        node.work = made(call, parameters, node)

    def set_in_executable(call: ApiCall, executable: int, handle: int, *parameters: Any) -> None:
        node = call.get(Node, handle)
        replace_step(call, executable, node, made(call, parameters, node))

    for name, implementation in (adding, add), (setting, set_in_graph), (setting_in_executable, set_in_executable):
        if name:
            api(f"cudaGraph{name}" + ("" if name.endswith("1D") else f" cuGraph{name}"), Needs.CONTEXT)(implementation)


def _declare_kind(name: str, kind: NodeKind) -> None:
    setting = kind.setter and f"{name}Node{kind.setter}"
    _declare(f"Add{name}Node", "" if name == "ChildGraph" else setting, setting and f"Exec{setting}", kind.make)

    @api(f"cudaGraph{name}Node{kind.getter} cuGraph{name}Node{kind.getter}", Needs.CONTEXT)
    def get(call: ApiCall, handle: int) -> Any:
        work = call.get(Node, handle).work
        require(work.node_type == kind.node_type)
        return kind.read(call, work)


for _name, _kind in NODE_KINDS.items():
    _declare_kind(_name, _kind)
_declare("AddEmptyNode", "", "", lambda call: NO_WORK)
_declare("AddMemcpyNode1D", "MemcpyNodeSetParams1D", "ExecMemcpyNodeSetParams1D", copy_1d)
_declare("AddNode", "NodeSetParams", "ExecNodeSetParams", _from_union)
