"""Handles and descriptors, for every library: making them, destroying them, and what is set in them."""

import re
from typing import Any

from faultcuda._catalog import Kind, describe, status_error
from faultcuda._sim.libraries.calls import Implementation, LibraryCall, routine
from faultcuda._sim.libraries.precisions import precision
from faultcuda._sim.model.objects import Object

_CUSPARSE_VERSION = 12603  # That of the header which the signatures are from.
_SETTING = re.compile(
    r"cu[a-z]+(?:Dn|Sp)?(?P<verb>[SG]et)"
    r"(?P<setting>Stream|(Pointer|Math|Atomics|Deterministic)Mode|SmCountTarget|EmulationStrategy|AutoAllocation)"
)


class Handle(Object):
    def __init__(self, kind: Kind | None, **settings: Any) -> None:
        super().__init__()
        self.kind = kind
        self.settings: dict[Any, Any] = settings

    @property
    def stream(self) -> int:
        return int(self.settings.get("Stream", 0))


def routine_for(name: str) -> Implementation | None:
    function = describe(name)
    if function.acquires and not re.search("Xt|Mg|Distribution|nccl", name):
        return create
    if function.releases:
        return destroy
    return _access_setting if _SETTING.fullmatch(name) else None


def handle_of(call: LibraryCall) -> Handle:
    """Return the call's first argument. A library refuses a bad one as it refuses to release it."""
    error = status_error(call.library.handles[0].bad_release, call.library).name
    handle = call.get(Handle, next(iter(call.arguments)), error)
    call.require(handle.kind in call.library.handles, error=error)
    return handle


def create(call: LibraryCall, made: Handle | None = None) -> None:
    """The new one keeps the call's other arguments as its settings."""
    function = describe(call.name)
    made = made or Handle(function.acquires, **call.arguments)
    output = list(call.arguments)[[role[0] for role in function.arguments].index("+")]
    call.write(output, made.handle, precision("int32" if made.kind and made.kind.is_int else "uint64"))
    call.cuda.machine.add(made)


def destroy(call: LibraryCall) -> None:
    kind, machine = describe(call.name).releases, call.cuda.machine
    assert kind
    handle = next(iter(call.arguments.values()))
    if not handle and (not kind.in_context or call.name in ("cusparseDestroy", "cudnnDestroy")):
        return  # As with `free`, null is no mistake.
    call.require(handle or call.name != "cublasLtDestroy")
    found = machine.objects.get(handle)
    is_live = isinstance(found, Handle) and found.kind is kind
    call.require(is_live, error=status_error(kind.bad_release, call.library).name)
    if kind.in_context:
        machine.scheduler.catch_up()  # It frees device memory, which may wait for all work.
    del machine.objects[handle]


@routine("cusparseGetVersion")
def _tell_version(call: LibraryCall) -> None:
    """The real one would read the simulator's handle."""
    handle_of(call)
    call.write("version", _CUSPARSE_VERSION)


def _access_setting(call: LibraryCall) -> None:
    match, handle, (_, parameter) = _SETTING.fullmatch(call.name), handle_of(call), call.arguments
    assert match
    setting = match["setting"]
    if match["verb"] == "Set":
        call.require_valid_enums_and_sizes(("smcounttarget",))
        handle.settings[setting] = call.arguments[parameter]
        if setting == "Stream":
            handle.settings.pop("workspace", None)  # cuBLAS goes back to its own.
    else:
        call.write(parameter, handle.settings.get(setting, 0), precision("uint64" if setting == "Stream" else "int32"))
