"""Errors, logs and versions."""

from cuda.bindings.driver import CUDA_VERSION
from cuda.bindings.runtime import cudaGetErrorString

from faultcuda._catalog import DRIVER, status_members
from faultcuda._sim.model.objects import Object
from faultcuda._sim.status import INVALID_VALUE, require
from faultcuda._sim.table import ApiCall, Needs, api

DRIVER_VERSION = max(CUDA_VERSION, 13000)
_STATUSES = status_members(DRIVER)
_DRIVER_ONLY = {202: b"context already current"}  # the runtime has the same words for all the rest


@api("cudaGetLastError", needs=Needs.NOTHING)
def get_last_error(call: ApiCall) -> None:
    error, call.thread.last_error = call.thread.last_error, 0
    require(not error, error)


@api("cudaPeekAtLastError", needs=Needs.NOTHING)
def peek_at_last_error(call: ApiCall) -> None:
    require(not call.thread.last_error, call.thread.last_error)


@api("cuGetErrorName", needs=Needs.NOTHING)
def error_name(call: ApiCall, status: int) -> bytes:
    require(status in _STATUSES)
    return _STATUSES[status].name.encode()


@api("cuGetErrorString", needs=Needs.NOTHING)
def error_string(call: ApiCall, status: int) -> bytes:
    require(status in _STATUSES)
    return _DRIVER_ONLY.get(status) or bytes(cudaGetErrorString(_STATUSES[status])[1])  # 13.0 takes no int.


@api("cudaDriverGetVersion cuDriverGetVersion", needs=Needs.NOTHING)
def driver_version(call: ApiCall) -> int:
    return int(DRIVER_VERSION)


@api("cuLogsRegisterCallback", needs=Needs.NOTHING)
def register_log_callback(call: ApiCall, function: int, data: int) -> int:
    """The simulator logs nothing, so it is never called."""
    require(function)
    return call.machine.add(Object()).handle


@api("cuLogsUnregisterCallback", needs=Needs.NOTHING)
def unregister_log_callback(call: ApiCall, handle: int) -> None:
    call.machine.remove(call.get(Object, handle, INVALID_VALUE))
