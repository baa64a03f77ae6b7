"""Contexts, their limits, and peer access."""

from faultcuda._sim.api.devices import current as current_device
from faultcuda._sim.model.enums import Limit
from faultcuda._sim.model.objects import Context
from faultcuda._sim.sizes import MAX_STACK_BYTES
from faultcuda._sim.status import (
    CAPTURE_UNSUPPORTED,
    INVALID_CONTEXT,
    INVALID_VALUE,
    PEER_ACCESS_ALREADY_ENABLED,
    PEER_ACCESS_NOT_ENABLED,
    PEER_ACCESS_UNSUPPORTED,
    UNSUPPORTED_LIMIT,
    require,
)
from faultcuda._sim.table import ApiCall, Needs, Struct, api

_SCHEDULING, _MAP_HOST = 7, 8  # CUctx_flags
_API_VERSION = 3020
_HIGHEST_LIMITS: dict[int, int] = {Limit.STACK_SIZE: MAX_STACK_BYTES, Limit.MAX_L2_FETCH_GRANULARITY: 128}
HIGHEST_PRIORITY = -5


def _valid(flags: int) -> int:
    require(flags <= 0xFF and flags & _SCHEDULING in (0, 1, 2, 4))
    return flags


def _named_or_current(call: ApiCall, handle: int) -> Context:
    return call.get(Context, handle) if handle else call.context


@api("cuCtxCreate", needs=Needs.DRIVER, checks_health=True)
def create(call: ApiCall, parameters: Struct, flags: int, ordinal: int) -> int:
    device = call.device(ordinal)
    require(not device.fault, device.fault)
    context = call.machine.add(Context(device, _valid(flags)))
    call.thread.contexts.append(context)
    return context.handle


@api("cuCtxDestroy", needs=Needs.DRIVER)
def destroy(call: ApiCall, handle: int) -> None:
    require(handle)
    context = call.get(Context, handle)
    require(context is not context.device.primary, INVALID_CONTEXT)
    call.machine.tear_down(context)
    call.machine.remove(context)
    if call.thread.contexts[-1:] == [context]:
        call.thread.contexts.pop()


@api("cuCtxDetach", needs=Needs.DRIVER)
def detach(call: ApiCall, handle: int) -> None:
    """Drop the current context's one use, since cuCtxAttach, which would add another, is not modelled."""
    require(call.context.handle == handle, INVALID_CONTEXT)
    destroy(call, handle)


@api("cuCtxGetCurrent", needs=Needs.DRIVER)
def current(call: ApiCall) -> int:
    return int(call.thread.contexts[-1].handle) if call.thread.contexts else 0


@api("cuCtxSetCurrent", needs=Needs.DRIVER)
def set_current(call: ApiCall, handle: int) -> None:
    call.thread.contexts[-1:] = [call.get(Context, handle)] if handle else []


@api("cuCtxPushCurrent", needs=Needs.DRIVER)
def push(call: ApiCall, handle: int) -> None:
    require(handle)
    call.thread.contexts.append(call.get(Context, handle))


@api("cuCtxPopCurrent", needs=Needs.DRIVER)
def pop(call: ApiCall) -> int:
    require(call.thread.contexts, INVALID_CONTEXT)
    return int(call.thread.contexts.pop().handle)


@api("cuCtxGetDevice cuCtxGetDevice_v2", needs=Needs.DRIVER)
def device_of(call: ApiCall, handle: int = 0) -> int:
    require(handle or call.thread.contexts, INVALID_CONTEXT)
    return call.get(Context, handle).device.ordinal if handle else current_device(call)


@api("cuCtxGetId", needs=Needs.DRIVER)
def identity(call: ApiCall, handle: int) -> int:
    return _named_or_current(call, handle).serial


@api("cuCtxGetApiVersion", needs=Needs.DRIVER)
def api_version(call: ApiCall, handle: int) -> int:
    _named_or_current(call, handle)
    return _API_VERSION


@api("cuCtxGetFlags", needs=Needs.DRIVER)
def flags_of(call: ApiCall) -> int:
    return call.context.flags


@api("cuCtxSetFlags")
def set_flags(call: ApiCall, flags: int) -> None:
    call.context.flags = _valid(flags)


@api("cudaGetDeviceFlags", needs=Needs.DRIVER)
def device_flags(call: ApiCall) -> int:
    contexts = call.thread.contexts
    return int((contexts[-1] if contexts else call.device(call.thread.device).primary).flags | _MAP_HOST)


@api("cudaSetDeviceFlags", needs=Needs.DRIVER)
def set_device_flags(call: ApiCall, flags: int) -> None:
    set_primary_flags(call, current_device(call), flags & ~_MAP_HOST)


@api("cudaInitDevice", needs=Needs.DRIVER)
def initialize_device(call: ApiCall, ordinal: int, flags: int, flags_are_valid: int) -> None:
    require(flags_are_valid <= 1)
    if flags_are_valid:
        set_primary_flags(call, ordinal, flags & ~_MAP_HOST)
    call.device(ordinal).primary_for_runtime()


@api("cuDevicePrimaryCtxSetFlags", needs=Needs.DRIVER)
def set_primary_flags(call: ApiCall, ordinal: int, flags: int) -> None:
    call.device(ordinal).primary.flags = _valid(flags)


@api("cuDevicePrimaryCtxGetState", needs=Needs.DRIVER)
def primary_state(call: ApiCall, ordinal: int) -> tuple[int, int]:
    primary = call.device(ordinal).primary
    return primary.flags, int(primary.active)


@api("cuDevicePrimaryCtxRetain", needs=Needs.DRIVER)
def retain_primary(call: ApiCall, ordinal: int) -> int:
    return call.device(ordinal).retain().handle


@api("cuDevicePrimaryCtxRelease", needs=Needs.DRIVER)
def release_primary(call: ApiCall, ordinal: int) -> None:
    device = call.device(ordinal)
    require(device.retained, INVALID_CONTEXT)
    device.retained -= 1
    if not device.retained:
        device.retained_by_runtime = False
        reset_primary(call, ordinal)


@api("cuDevicePrimaryCtxReset", needs=Needs.DRIVER)
def reset_primary(call: ApiCall, ordinal: int) -> None:
    primary = call.device(ordinal).primary
    call.machine.tear_down(primary)
    primary.flags = 0


@api("cudaDeviceReset", needs=Needs.DRIVER)
def reset_device(call: ApiCall) -> None:
    """Reset the current context, if that is a primary one."""
    for context in call.thread.contexts[-1:]:
        if context is context.device.primary:
            reset_primary(call, context.device.ordinal)


@api("cudaDeviceSynchronize cuCtxSynchronize cuCtxSynchronize_v2")
def synchronize(call: ApiCall, handle: int = 0) -> None:
    context = _named_or_current(call, handle)
    if captures := [capture for capture in call.machine.captures if capture.origin.context is context]:
        raise [capture.refuse(CAPTURE_UNSUPPORTED) for capture in captures][-1]
    call.drain(context)


@api("cudaDeviceGetLimit cuCtxGetLimit")
def limit(call: ApiCall, which: int) -> int:
    require(which in call.context.limits, UNSUPPORTED_LIMIT if which == Limit.DEV_RUNTIME_SYNC_DEPTH else INVALID_VALUE)
    return call.context.limits[which]


@api("cudaDeviceSetLimit cuCtxSetLimit", unsafe=True)
def set_limit(call: ApiCall, which: int, value: int) -> None:
    limit(call, which)
    require(value <= _HIGHEST_LIMITS.get(which, value))
    call.context.limits[which] = value


@api("cudaDeviceGetCacheConfig cuCtxGetCacheConfig")
def cache_config(call: ApiCall) -> int:
    return call.context.cache_config


@api("cudaDeviceSetCacheConfig cuCtxSetCacheConfig")
def set_cache_config(call: ApiCall, config: int) -> None:
    require(0 <= config <= 3)
    call.context.cache_config = config


@api("cudaDeviceGetSharedMemConfig cuCtxGetSharedMemConfig")
def bank_size(call: ApiCall) -> int:
    require(call.context)
    return 1  # four bytes, whatever was asked for


@api("cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig")
def set_bank_size(call: ApiCall, config: int) -> None:
    require(call.context and 0 <= config <= 2)


@api("cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange")
def priority_range(call: ApiCall) -> tuple[int, int]:
    require(call.context)
    return 0, HIGHEST_PRIORITY


def _peer(call: ApiCall, peer: int) -> Context:
    return call.device(peer).primary_for_runtime() if call.runtime else call.get(Context, peer)


@api("cudaDeviceEnablePeerAccess cuCtxEnablePeerAccess")
def enable_peer_access(call: ApiCall, peer: int, flags: int) -> None:
    context, other = call.context, _peer(call, peer)
    require(flags == 0)
    require(other.device is not context.device, PEER_ACCESS_UNSUPPORTED)
    require(other not in context.peers, PEER_ACCESS_ALREADY_ENABLED)
    context.peers.add(other)


@api("cudaDeviceDisablePeerAccess cuCtxDisablePeerAccess")
def disable_peer_access(call: ApiCall, peer: int) -> None:
    context, other = call.context, _peer(call, peer)
    require(other in context.peers, PEER_ACCESS_NOT_ENABLED)
    call.machine.scheduler.catch_up()
    context.peers.remove(other)
