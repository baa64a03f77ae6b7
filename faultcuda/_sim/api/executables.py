"""Executable graphs: instantiation, launch and update."""

from typing import Any

from faultcuda._catalog import NodeType
from faultcuda._sim.api.streams import uncaptured_stream_for_work
from faultcuda._sim.model.code import KernelLaunch
from faultcuda._sim.model.enums import UpdateResult
from faultcuda._sim.model.graphs import (
    Allocate,
    AssignDefaults,
    ChildGraph,
    Conditional,
    Free,
    Graph,
    GraphExecutable,
    GraphSnapshot,
    Node,
    frozen,
)
from faultcuda._sim.model.transfers import Copy, Fill
from faultcuda._sim.model.work import NO_WORK, Work
from faultcuda._sim.status import NOT_SUPPORTED, UPDATE_FAILURE, StatusError, require
from faultcuda._sim.table import ApiCall, Struct, api

_AUTO_FREE, _UPLOAD, _FROM_DEVICE = 1, 2, 4  # cudaGraphInstantiateFlags
_ALLOWED_IN_A_CONDITIONAL = {NodeType[name] for name in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH", "EMPTY", "CONDITIONAL")}


def _instantiate(call: ApiCall, handle: int, flags: int) -> int:
    graph, machine = call.get(Graph, handle), call.machine
    require(not graph.is_moved, NOT_SUPPORTED)
    require(flags <= 15 and all(node.work.fits for node in graph.nodes if isinstance(node.work, Fill)))
    require(all(condition.is_used for each in graph.family() for condition in each.conditions))
    bodies = (body for node in graph.nodes if isinstance(node.work, Conditional) for body in node.inner_graphs)
    inside = (node for body in bodies for each in body.family() for node in each.nodes)
    require(all(node.work.node_type in _ALLOWED_IN_A_CONDITIONAL for node in inside))
    if graph.is_single_use and graph.executable:
        require(graph.executable.handle not in machine.objects, NOT_SUPPORTED)
    executable = graph.executable = machine.add(GraphExecutable(call.context, graph, flags))
    executable.user_objects = machine.retain(graph.all_user_objects())
    return executable.handle


@api("cudaGraphInstantiate cudaGraphInstantiateWithFlags cuGraphInstantiate", unsafe=True)
def instantiate(call: ApiCall, handle: int, flags: int) -> int:
    require(not flags & _UPLOAD)
    return _instantiate(call, handle, flags)


@api("cudaGraphInstantiateWithParams cuGraphInstantiateWithParams", unsafe=True)
def instantiate_with(call: ApiCall, handle: int, parameters: Struct) -> int:
    require(parameters)
    parameters.result_out = 1  # an error, unless it gets through
    executable = _instantiate(call, handle, parameters.flags)
    parameters.result_out = 0
    return executable


@api("cudaGraphExecDestroy cuGraphExecDestroy", unsafe=True)
def destroy(call: ApiCall, handle: int) -> None:
    executable = call.get(GraphExecutable, handle)
    call.machine.remove(executable)
    call.machine.release(executable.user_objects)


@api("cudaGraphExecGetFlags cuGraphExecGetFlags")
def flags_of(call: ApiCall, handle: int) -> int:
    return call.get(GraphExecutable, handle).flags & (_AUTO_FREE | _FROM_DEVICE)


@api("cudaGraphExecGetId cuGraphExecGetId")
def identity(call: ApiCall, handle: int) -> int:
    return call.get(GraphExecutable, handle).serial


@api("cudaGraphUpload cuGraphUpload")
def upload(call: ApiCall, handle: int, stream: int) -> None:
    call.get(GraphExecutable, handle)
    uncaptured_stream_for_work(call, stream)


@api("cudaGraphLaunch cuGraphLaunch")
def launch(call: ApiCall, handle: int, stream_handle: int) -> None:
    executable, stream = call.get(GraphExecutable, handle), uncaptured_stream_for_work(call, stream_handle)
    if not executable.flags & _AUTO_FREE:
        steps = executable.snapshot.all_steps()
        freed = {step.block for step in steps if isinstance(step, Free)}
        kept = [step.block for step in steps if isinstance(step, Allocate) and step.block not in freed]
        require(not any(block.live and not block.freeing for block in kept))
    scheduler = call.machine.scheduler
    if not all(task.finished for task in executable.last_launch):  # its launches take turns, in whichever streams
        scheduler.add(stream, NO_WORK, executable.last_launch)
    if executable.defaults.values:
        call.submit(stream, executable.defaults)
    call.submit(stream, executable.snapshot)
    executable.last_launch = [stream.tasks[-1]] if stream.tasks else []


def _difference(old: GraphSnapshot, new: GraphSnapshot) -> tuple[int, int]:
    """Return whether one can be updated to the other, and if not at which node. Nodes pair up in the order added."""
    if len(old.shape) != len(new.shape):
        return UpdateResult.TOPOLOGY_CHANGED, 0
    for before, after in zip(old.shape, new.shape, strict=True):
        was, now = old.steps[before], new.steps[after]
        if old.shape[before] != new.shape[after]:
            return UpdateResult.TOPOLOGY_CHANGED, after.handle
        if was.node_type != now.node_type:
            return UpdateResult.NODE_TYPE_CHANGED, after.handle
        if isinstance(was, GraphSnapshot) and isinstance(now, GraphSnapshot) and (inner := _difference(was, now))[0]:
            return inner
        if not _may_become(was, now):
            return UpdateResult.PARAMETERS_CHANGED, after.handle
    return UpdateResult.SUCCESS, 0


def _may_become(was: Work, now: Work) -> bool:
    if isinstance(was, Copy) and isinstance(now, Copy):
        return (was.target.pageable, was.source.pageable) == (now.target.pageable, now.source.pageable)
    if isinstance(was, KernelLaunch) and isinstance(now, KernelLaunch):
        return was.function.context is now.function.context
    if isinstance(was, Conditional) and isinstance(now, Conditional):
        alike = (was.kind, len(was.bodies)) == (now.kind, len(now.bodies))
        return alike and not any(_difference(*pair)[0] for pair in zip(was.bodies, now.bodies, strict=True))
    return True


@api("cudaGraphExecUpdate cuGraphExecUpdate")
def update(call: ApiCall, handle: int, graph_handle: int) -> dict[str, Any]:
    executable, graph = call.get(GraphExecutable, handle), call.get(Graph, graph_handle)
    require(not graph.is_moved)
    old, new = executable.snapshot, GraphSnapshot(graph)
    result, node = _difference(old, new)
    if result:
        raise StatusError(UPDATE_FAILURE, {"result": result, "errorNode": node})
    for before, after in zip(old.shape, new.shape, strict=True):
        old.steps[before] = new.steps[after]
    executable.defaults = AssignDefaults(graph)
    previous, executable.user_objects = executable.user_objects, call.machine.retain(graph.all_user_objects())
    call.machine.release(previous)
    return {"result": UpdateResult.SUCCESS}


def _snapshot_with(call: ApiCall, handle: int, node: Node) -> GraphSnapshot:
    snapshot = call.get(GraphExecutable, handle).snapshot
    require(node in snapshot.steps)
    return snapshot


def replace_step(call: ApiCall, handle: int, node: Node, work: Work) -> None:
    step = frozen(work)
    if isinstance(work, ChildGraph):
        call.machine.discard(work.graph)
    snapshot = _snapshot_with(call, handle, node)
    was = snapshot.steps[node]
    require(_may_become(was, step))
    require(not (isinstance(was, GraphSnapshot) and isinstance(step, GraphSnapshot) and _difference(was, step)[0]))
    snapshot.steps[node] = step


@api("cudaGraphNodeGetEnabled cuGraphNodeGetEnabled")
def is_enabled(call: ApiCall, handle: int, node_handle: int) -> int:
    node = call.get(Node, node_handle)
    require(isinstance(node.work, KernelLaunch | Copy | Fill))
    return int(node not in _snapshot_with(call, handle, node).disabled)


@api("cudaGraphNodeSetEnabled cuGraphNodeSetEnabled")
def set_enabled(call: ApiCall, handle: int, node_handle: int, enabled: int) -> None:
    if bool(enabled) != is_enabled(call, handle, node_handle):
        call.get(GraphExecutable, handle).snapshot.disabled ^= {call.get(Node, node_handle)}
