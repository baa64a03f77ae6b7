"""The launch attributes of streams and of kernel nodes. They are kept, and tune nothing here."""

from typing import Any

from faultcuda._sim.model.code import Launch
from faultcuda._sim.model.graphs import Node
from faultcuda._sim.status import require
from faultcuda._sim.table import Call, Struct, api

_PRIORITY = 8
# By CUlaunchAttributeID: the union's member, with its default.
_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {"accessPolicyWindow": {"base_ptr": 0, "num_bytes": 0, "hitRatio": 0.0, "hitProp": 0, "missProp": 0}},
    2: {"cooperative": 0},
    3: {"syncPolicy": -1},
    4: {"clusterDim": {"x": 0, "y": 0, "z": 0}},
    _PRIORITY: {"priority": 0},
    9: {"memSyncDomainMap": {"default_": 0, "remote": 1}},
    10: {"memSyncDomain": 0},
}
_OF_STREAMS, _OF_NODES = _DEFAULTS.keys() - {2, 4}, _DEFAULTS.keys() - {3}


def _fields(given: Struct, like: dict[str, Any]) -> dict[str, Any]:
    require(given)
    found = {name: getattr(given, name) for name in like}
    return {name: _fields(each, like[name]) if isinstance(like[name], dict) else each for name, each in found.items()}


@api("cudaStreamGetAttribute cuStreamGetAttribute")
def of_stream(call: Call, handle: int, which: int) -> dict[str, Any]:
    stream = call.stream(handle)
    require(which in _OF_STREAMS)
    return dict(({**_DEFAULTS, _PRIORITY: {"priority": stream.priority}} | stream.attributes)[which])


@api("cudaStreamSetAttribute cuStreamSetAttribute")
def set_of_stream(call: Call, handle: int, which: int, value: Struct) -> None:
    call.stream(handle).attributes[which] = _fields(value, of_stream(call, handle, which))


@api("cudaStreamCopyAttributes cuStreamCopyAttributes")
def copy_of_stream(call: Call, target: int, source: int) -> None:
    call.stream(target).attributes = dict(call.stream(source).attributes)


def _kernel_node(call: Call, handle: int) -> Node:
    node = call.get(Node, handle)
    require(isinstance(node.work, Launch))
    return node


@api("cudaGraphKernelNodeGetAttribute cuGraphKernelNodeGetAttribute")
def of_node(call: Call, handle: int, which: int) -> dict[str, Any]:
    require(which in _OF_NODES)
    return dict((_DEFAULTS | _kernel_node(call, handle).attributes)[which])


@api("cudaGraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute")
def set_of_node(call: Call, handle: int, which: int, value: Struct) -> None:
    _kernel_node(call, handle).attributes[which] = _fields(value, of_node(call, handle, which))


@api("cudaGraphKernelNodeCopyAttributes cuGraphKernelNodeCopyAttributes")
def copy_of_node(call: Call, target: int, source: int) -> None:
    _kernel_node(call, target).attributes = dict(_kernel_node(call, source).attributes)
