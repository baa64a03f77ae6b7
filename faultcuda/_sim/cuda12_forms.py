"""The simulator models CUDA 13's functions. CUDA 12 gave some of them a suffix, and their plain names an older form."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from faultcuda._catalog.signatures import Prototype
from faultcuda._sim.table import MODELLED, ApiFunction

# The functions whose parameters have changed since CUDA 12.0: when, and the suffix that the new form has.
REVISED = {
    name: (version, suffix)
    for (version, suffix), names in {
        (12020, "_v2"): "cuMemAdvise cuMemPrefetchAsync",
        (12030, "_v2"): "cuGraphAddDependencies cuGraphRemoveDependencies cuGraphAddNode cuGraphGetEdges "
        "cuGraphNodeGetDependencies cuGraphNodeGetDependentNodes cuStreamUpdateCaptureDependencies",
        (12030, "_v3"): "cuStreamGetCaptureInfo",
        (12050, "_v2"): "cuStreamGetCtx",
        (12050, "_v4"): "cuCtxCreate",
        (13000, "_v2"): "cuCtxGetDevice cuCtxSynchronize cuMemcpyBatchAsync",
        (13020, "_v2"): "cuLaunchHostFunc",
    }.items()
    for name in names.split()
}


def _location(device: int) -> SimpleNamespace:
    return SimpleNamespace(type=2 if device == -1 else 1, id=device)


def _no_edge_data(position: int) -> Callable[..., tuple[Any, ...]]:
    return lambda *arguments: (*arguments[:position], [], *arguments[position:])


# By the name after cuda or cu: how many parameters the older form has, and what its arguments are today.
_OLDER_FORMS: dict[str, tuple[int, Callable[..., tuple[Any, ...]]]] = {
    "CtxCreate": (2, lambda flags, device: (None, flags, device)),
    "GraphAddDependencies": (4, _no_edge_data(3)),
    "GraphRemoveDependencies": (4, _no_edge_data(3)),
    "GraphAddNode": (4, _no_edge_data(2)),
    "StreamUpdateCaptureDependencies": (4, _no_edge_data(2)),
    "MemAdvise": (4, lambda start, size, advice, device: (start, size, advice, _location(device))),
    "MemPrefetchAsync": (4, lambda start, size, device, stream: (start, size, _location(device), 0, stream)),
}
_GAINED_EDGE_DATA = ("GraphGetEdges", "GraphNodeGetDependencies", "GraphNodeGetDependentNodes", "StreamGetCaptureInfo")
_RENAMED = {"cudaThreadExit": "cudaDeviceReset"} | {
    f"cudaThread{action}": f"cudaDevice{action}"
    for action in ("Synchronize", "GetLimit", "SetLimit", "GetCacheConfig", "SetCacheConfig")
}
_SUFFIXED = {"DeviceGetUuid_v2", "EventElapsedTime_v2"} | {
    stem + REVISED[f"cu{stem}"][1] for stem in (*_OLDER_FORMS, *_GAINED_EDGE_DATA)
}


def modelled_function(declared: Prototype) -> ApiFunction | None:
    """Return the implementation, adapted to the form that is declared, or None if there is none."""
    name = declared.name
    stem = name.removeprefix("cuda" if name.startswith("cuda") else "cu")
    function = MODELLED.get(name[: -len("_v2")] if stem in _SUFFIXED else _RENAMED.get(name, name))
    if function is None:
        return None
    if stem == "MemcpyBatchAsync" and declared.outputs:  # the index of the copy that failed
        batch = function.implementation
        return function._replace(implementation=lambda *arguments: batch(*arguments) or 2**64 - 1)
    current = function.implementation
    count, upgrade = _OLDER_FORMS.get(stem, (-1, tuple))
    if len(declared.inputs) == count and declared.inputs[-1].name != "location":
        return function._replace(implementation=lambda call, *arguments: current(call, *upgrade(*arguments)))
    if stem in _GAINED_EDGE_DATA and "EdgeData" not in declared.outputs[-2].base:
        return function._replace(implementation=lambda *arguments: _without_edge_data(current(*arguments)))
    return function


def _without_edge_data(outputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*outputs[:-2], outputs[-1])
