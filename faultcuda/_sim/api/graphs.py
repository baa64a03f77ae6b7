"""Graphs, their edges, and user objects."""

from collections import Counter
from typing import Any

from faultcuda._sim.model.code import KernelLaunch
from faultcuda._sim.model.graphs import Condition, Graph, Node, UserObject
from faultcuda._sim.model.objects import Context
from faultcuda._sim.status import ILLEGAL_STATE, NOT_SUPPORTED, OPERATING_SYSTEM, StatusError, require
from faultcuda._sim.table import ApiCall, Struct, api

_MOVE = 1  # cudaGraphUserObjectMove
_LONGEST_LIST = 1 << 24


def nodes_of(call: ApiCall, graph: Graph, handles: list[int]) -> list[Node]:
    nodes = [call.get(Node, handle) for handle in handles]
    require(all(node.graph is graph for node in nodes) and len(set(nodes)) == len(nodes))
    return nodes


def plain_edges(count: int) -> list[dict[str, int]]:
    """Return default edge data. Every edge is a full dependency here, which CUDA always allows."""
    return [{}] * count


def _listed(nodes: list[Node], room: int) -> tuple[list[int], int]:
    """Return `room` handles and how many are real. With no room, the count is that of all the nodes."""
    require(room <= _LONGEST_LIST)
    handles = [node.handle for node in nodes[:room]]
    return handles + [0] * (room - len(handles)), len(handles) if room else len(nodes)


@api("cudaGraphCreate cuGraphCreate")
def create(call: ApiCall, flags: int) -> int:
    require(flags == 0)
    return call.machine.add(Graph()).handle


@api("cudaGraphDestroy cuGraphDestroy")
def destroy(call: ApiCall, handle: int) -> None:
    graph = call.get(Graph, handle)
    require(not graph.is_child)
    require(all(capture.graph is not graph for capture in call.machine.captures), ILLEGAL_STATE)
    call.machine.discard(graph)


@api("cudaGraphClone cuGraphClone")
def clone(call: ApiCall, handle: int) -> int:
    graph = call.get(Graph, handle)
    require(not graph.is_single_use, NOT_SUPPORTED)
    return call.machine.clone(graph).handle


@api("cudaGraphNodeFindInClone cuGraphNodeFindInClone")
def find_in_clone(call: ApiCall, handle: int, clone_handle: int) -> int:
    original = call.get(Node, handle)
    twins = [node for node in call.get(Graph, clone_handle).nodes if node.original is original]
    require(twins)
    return twins[0].handle


@api("cudaGraphGetNodes cuGraphGetNodes")
def all_nodes(call: ApiCall, handle: int, room: int) -> tuple[list[int], int]:
    return _listed(call.get(Graph, handle).nodes, room)


@api("cudaGraphGetRootNodes cuGraphGetRootNodes")
def roots(call: ApiCall, handle: int, room: int) -> tuple[list[int], int]:
    return _listed([node for node in call.get(Graph, handle).nodes if not node.dependencies], room)


@api("cudaGraphGetEdges cuGraphGetEdges")
def all_edges(call: ApiCall, handle: int, room: int) -> tuple[list[int], list[int], list[Any], int]:
    edges = call.get(Graph, handle).edges()
    (starts, count), (ends, _) = (_listed([edge[end] for edge in edges], room) for end in (0, 1))
    return starts, ends, plain_edges(room), count


@api("cudaGraphNodeGetDependencies cuGraphNodeGetDependencies")
def dependencies(call: ApiCall, handle: int, room: int) -> tuple[list[int], list[Any], int]:
    handles, count = _listed(call.get(Node, handle).dependencies, room)
    return handles, plain_edges(room), count


@api("cudaGraphNodeGetDependentNodes cuGraphNodeGetDependentNodes")
def dependents(call: ApiCall, handle: int, room: int) -> tuple[list[int], list[Any], int]:
    node = call.get(Node, handle)
    handles, count = _listed([later for later in node.graph.nodes if node in later.dependencies], room)
    return handles, plain_edges(room), count


def _pairs(call: ApiCall, handle: int, starts: list[int], ends: list[int]) -> list[list[Node]]:
    graph = call.get(Graph, handle)
    return [nodes_of(call, graph, [*pair]) for pair in zip(starts, ends, strict=True)]


@api("cudaGraphAddDependencies cuGraphAddDependencies")
def add_edges(call: ApiCall, handle: int, starts: list[int], ends: list[int], edges: Struct, count: int) -> None:
    for earlier, later in _pairs(call, handle, starts, ends):
        require(earlier not in later.dependencies)
        later.dependencies.append(earlier)


@api("cudaGraphRemoveDependencies cuGraphRemoveDependencies")
def remove_edges(call: ApiCall, handle: int, starts: list[int], ends: list[int], edges: Struct, count: int) -> None:
    for earlier, later in _pairs(call, handle, starts, ends):
        require(not later.graph.has_memory_nodes, NOT_SUPPORTED)
        require(earlier in later.dependencies)
        later.dependencies.remove(earlier)


@api("cudaGraphDestroyNode cuGraphDestroyNode")
def destroy_node(call: ApiCall, handle: int) -> None:
    node = call.get(Node, handle)
    require(not node.graph.has_memory_nodes, NOT_SUPPORTED)
    node.graph.nodes.remove(node)
    for later in node.graph.nodes:
        later.dependencies = [earlier for earlier in later.dependencies if earlier is not node]
    for graph in node.inner_graphs:
        call.machine.discard(graph)
    call.machine.remove(node)


@api("cudaGraphNodeGetType cuGraphNodeGetType")
def node_type(call: ApiCall, handle: int) -> int:
    return call.get(Node, handle).work.node_type


@api("cudaGraphConditionalHandleCreate")
def create_condition(call: ApiCall, handle: int, default: int, flags: int) -> int:
    return create_condition_in(call, handle, 0, default, flags)


@api("cuGraphConditionalHandleCreate cudaGraphConditionalHandleCreate_v2")
def create_condition_in(call: ApiCall, handle: int, context: int, default: int, flags: int) -> int:
    graph = call.get(Graph, handle)
    require(flags <= 1)
    condition = Condition(call.get(Context, context) if context else call.context, default if flags else None)
    graph.conditions.append(call.machine.add(condition))
    return condition.handle


@api("cudaUserObjectCreate cuUserObjectCreate")
def create_user_object(call: ApiCall, data: int, destructor: int, references: int, flags: int) -> int:
    require(destructor and 0 < references < 1 << 31 and flags == 1)
    return call.machine.add(UserObject(data, destructor, references)).handle


def _references(call: ApiCall, handle: int, count: int) -> Counter[UserObject]:
    require(0 < count < 1 << 31)
    return Counter({call.get(UserObject, handle): count})


@api("cudaUserObjectRetain cuUserObjectRetain")
def retain(call: ApiCall, handle: int, count: int) -> None:
    call.machine.retain(_references(call, handle, count))


@api("cudaUserObjectRelease cuUserObjectRelease")
def release(call: ApiCall, handle: int, count: int) -> None:
    require(count <= call.get(UserObject, handle).references)
    call.machine.release(_references(call, handle, count))


@api("cudaGraphRetainUserObject cuGraphRetainUserObject")
def retain_for_graph(call: ApiCall, graph: int, handle: int, count: int, flags: int) -> None:
    owned, references = call.get(Graph, graph).user_objects, _references(call, handle, count)
    require(flags <= _MOVE)
    owned.update(references if flags else call.machine.retain(references))


@api("cudaGraphReleaseUserObject cuGraphReleaseUserObject")
def release_for_graph(call: ApiCall, graph: int, handle: int, count: int) -> None:
    owned, references = call.get(Graph, graph).user_objects, _references(call, handle, count)
    require(references <= owned)
    owned -= references
    call.machine.release(references)


@api("cudaGraphGetId cuGraphGetId")
def identity(call: ApiCall, handle: int) -> int:
    return call.get(Graph, handle).serial


@api("cudaGraphNodeGetLocalId cuGraphNodeGetLocalId")
def position_of(call: ApiCall, handle: int) -> int:
    node = call.get(Node, handle)
    return node.graph.nodes.index(node)


@api("cudaGraphNodeGetContainingGraph cuGraphNodeGetContainingGraph")
def graph_of(call: ApiCall, handle: int) -> int:
    return call.get(Node, handle).graph.handle


def _label(work: object) -> str:
    return work.function.kernel.name if isinstance(work, KernelLaunch) else type(work).__name__


@api("cudaGraphDebugDotPrint cuGraphDebugDotPrint")
def write_dot(call: ApiCall, handle: int, path: bytes, flags: int) -> None:
    graph = call.get(Graph, handle)
    nodes = [f'{node.serial} [label="{_label(node.work)}"];' for node in graph.nodes]
    edges = [f"{earlier.serial} -> {later.serial};" for earlier, later in graph.edges()]
    try:
        with open(path, "w") as file:
            print("digraph dot {", *nodes, *edges, "}", sep="\n", file=file)
    except OSError:
        raise StatusError(OPERATING_SYSTEM) from None
