"""The launch attributes of streams and of kernel nodes. They are kept, and tune nothing here."""

from typing import Any

from faultcuda._catalog import NodeType
from faultcuda._sim.model.enums import LaunchAttribute
from faultcuda._sim.model.graphs import Node
from faultcuda._sim.status import require
from faultcuda._sim.table import ApiCall, Struct, api

# For each attribute, the union's member, with its default.
_DEFAULTS: dict[int, dict[str, Any]] = {
    LaunchAttribute.ACCESS_POLICY_WINDOW: {
        "accessPolicyWindow": {"base_ptr": 0, "num_bytes": 0, "hitRatio": 0.0, "hitProp": 0, "missProp": 0}
    },
    LaunchAttribute.COOPERATIVE: {"cooperative": 0},
    LaunchAttribute.SYNCHRONIZATION_POLICY: {"syncPolicy": -1},
    LaunchAttribute.CLUSTER_DIMENSION: {"clusterDim": {"x": 0, "y": 0, "z": 0}},
    LaunchAttribute.PRIORITY: {"priority": 0},
    LaunchAttribute.MEM_SYNC_DOMAIN_MAP: {"memSyncDomainMap": {"default_": 0, "remote": 1}},
    LaunchAttribute.MEM_SYNC_DOMAIN: {"memSyncDomain": 0},
}
_OF_STREAMS = _DEFAULTS.keys() - {LaunchAttribute.COOPERATIVE, LaunchAttribute.CLUSTER_DIMENSION}
_OF_NODES = _DEFAULTS.keys() - {LaunchAttribute.SYNCHRONIZATION_POLICY}


def _fields(given: Struct, like: dict[str, Any]) -> dict[str, Any]:
    require(given)
    found = {name: getattr(given, name) for name in like}
    return {name: _fields(each, like[name]) if isinstance(like[name], dict) else each for name, each in found.items()}


@api("cudaStreamGetAttribute cuStreamGetAttribute")
def of_stream(call: ApiCall, handle: int, which: int) -> dict[str, Any]:
    stream = call.stream(handle)
    require(which in _OF_STREAMS)
    return dict(({**_DEFAULTS, LaunchAttribute.PRIORITY: {"priority": stream.priority}} | stream.attributes)[which])


@api("cudaStreamSetAttribute cuStreamSetAttribute")
def set_of_stream(call: ApiCall, handle: int, which: int, value: Struct) -> None:
    call.stream(handle).attributes[which] = _fields(value, of_stream(call, handle, which))


@api("cudaStreamCopyAttributes cuStreamCopyAttributes")
def copy_of_stream(call: ApiCall, target: int, source: int) -> None:
    call.stream(target).attributes = dict(call.stream(source).attributes)


def _kernel_node(call: ApiCall, handle: int) -> Node:
    node = call.get(Node, handle)
    require(node.work.node_type == NodeType.KERNEL)
    return node


@api("cudaGraphKernelNodeGetAttribute cuGraphKernelNodeGetAttribute")
def of_node(call: ApiCall, handle: int, which: int) -> dict[str, Any]:
    require(which in _OF_NODES)
    return dict((_DEFAULTS | _kernel_node(call, handle).attributes)[which])


@api("cudaGraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute")
def set_of_node(call: ApiCall, handle: int, which: int, value: Struct) -> None:
    _kernel_node(call, handle).attributes[which] = _fields(value, of_node(call, handle, which))


@api("cudaGraphKernelNodeCopyAttributes cuGraphKernelNodeCopyAttributes")
def copy_of_node(call: ApiCall, target: int, source: int) -> None:
    _kernel_node(call, target).attributes = dict(_kernel_node(call, source).attributes)
