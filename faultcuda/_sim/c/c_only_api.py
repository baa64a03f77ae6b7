"""The functions that C has and cuda-bindings lacks, or has in another form."""

from collections.abc import Callable
from struct import pack
from typing import Any

from cuda.bindings.runtime import cudaGetErrorString

from faultcuda._catalog import RUNTIME, status_members
from faultcuda._intercept.native.cuda12_symbols import CUDA_12_MARK
from faultcuda._sim.api import kernels
from faultcuda._sim.api.modules import function_in
from faultcuda._sim.c.registrations import FatBinary, HostVariable
from faultcuda._sim.c.revisions import symbol_for
from faultcuda._sim.host import Host
from faultcuda._sim.model.code import LibraryKernel
from faultcuda._sim.model.enums import CopyKind
from faultcuda._sim.model.images import remember
from faultcuda._sim.status import INVALID_DEVICE_FUNCTION, INVALID_DIRECTION, require
from faultcuda._sim.table import MODELLED, ApiCall, Needs, api

_PER_THREAD_DEFAULT_STREAM = 2
_LAUNCH = "const void* func, dim3 grid, dim3 block, void** args, size_t shared, cudaStream_t stream"
_ERRORS = status_members(RUNTIME)
_UNKNOWN_ERROR = b"unrecognized error code"

ONLY_IN_C = {
    "cudaLaunchKernel": _LAUNCH,
    "cudaLaunchCooperativeKernel": _LAUNCH,
    "cudaLaunchKernelExC": "const cudaLaunchConfig_t* config, const void* func, void** args",
}
"""Their parameters, with `out` before an output and `list` before an array of inputs."""


def _c_api(
    name: str, parameters: str, needs: Needs = Needs.CONTEXT, checks_health: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an implementation, with its parameters in the syntax of the table of signatures."""
    ONLY_IN_C[name] = parameters
    return api(name, needs, checks_health=checks_health)


@_c_api("__cudaInitModule", "void* binary")
def _point_at_managed_variables(call: ApiCall, handle: int) -> None:
    """Store each managed variable's address in the pointer through which the host's code reaches it."""
    for variable in call.get(FatBinary, handle).managed:
        base = variable.block(call).base
        call.machine.host.write(variable.handle, memoryview(bytearray(pack("Q", base))))
        call.machine.objects[base] = variable


@_c_api("__cudaRememberPtx", "void* cubin, size_t cubin_size, void* ptx, size_t ptx_size", Needs.NOTHING)
def _remember(call: ApiCall, cubin: int, cubin_size: int, ptx: int, ptx_size: int) -> None:
    remember(bytes(call.machine.host.read(cubin, cubin_size)), bytes(call.machine.host.read(ptx, ptx_size)))


# Kernels.


@_c_api("cudaGetKernel", "out cudaKernel_t* kernel, const void* func")
def _kernel(call: ApiCall, handle: int) -> int:
    return call.get(LibraryKernel, handle, INVALID_DEVICE_FUNCTION).handle


@_c_api("cudaGetFuncBySymbol", "out cudaFunction_t* function, const void* func")
def _function(call: ApiCall, handle: int) -> int:
    return function_in(call, _kernel(call, handle)).handle


@_c_api("cudaFuncGetName", "out const char** name, const void* func", Needs.DRIVER)
def _kernel_name(call: ApiCall, handle: int) -> bytes:
    return kernels.kernel_name(call, _kernel(call, handle))


@_c_api("cudaFuncGetParamInfo", "const void* func, size_t index, out size_t* offset, out size_t* size")
def _parameter(call: ApiCall, handle: int, index: int) -> tuple[int, int]:
    return kernels.parameter(call, _kernel(call, handle), index)


# Variables.


@_c_api("cudaGetSymbolAddress", "out void** address, const void* symbol")
def _address(call: ApiCall, symbol: int, size: int = 0, offset: int = 0) -> int:
    block = call.get(HostVariable, symbol).block(call)
    require(offset + size <= block.size)
    return block.base + offset


@_c_api("cudaGetSymbolSize", "out size_t* size, const void* symbol")
def _size(call: ApiCall, symbol: int) -> int:
    return call.get(HostVariable, symbol).block(call).size


def _declare_symbol_copy(name: str, plain: str, before: str = "", after: str = "") -> None:
    """Register a function that copies to or from a symbol, in terms of `plain`, which takes an address instead.

    `before` and `after` are the parameters around those of the copy itself.
    """
    is_to = "ToSymbol" in name
    leading = before.count(", ") - before.count("out ")

    @_c_api(
        name, f"{before}void* target, void* source, size_t size, size_t offset, int kind{after}", checks_health=True
    )
    def copy(call: ApiCall, *arguments: Any) -> Any:
        target, source, size, offset, kind, *rest = arguments[leading:]
        address = _address(call, target if is_to else source, size, offset)
        require(
            kind >= CopyKind.DEVICE_TO_DEVICE
            or kind == (CopyKind.HOST_TO_DEVICE if is_to else CopyKind.DEVICE_TO_HOST),
            INVALID_DIRECTION,
        )
        ends = (address, source) if is_to else (target, address)
        return MODELLED[plain].implementation(call, *arguments[:leading], *ends, size, kind, *rest)


_NEW_NODE = "out cudaGraphNode_t* node, cudaGraph_t graph, list cudaGraphNode_t* after, size_t count, "
for _direction in "ToSymbol", "FromSymbol":
    _declare_symbol_copy(f"cudaMemcpy{_direction}", "cudaMemcpy")
    _declare_symbol_copy(f"cudaMemcpy{_direction}Async", "cudaMemcpyAsync", after=", cudaStream_t stream")
    for _stem, _before in {
        "cudaGraphAddMemcpyNode": _NEW_NODE,
        "cudaGraphMemcpyNodeSetParams": "cudaGraphNode_t node, ",
        "cudaGraphExecMemcpyNodeSetParams": "cudaGraphExec_t executable, cudaGraphNode_t node, ",
    }.items():
        _declare_symbol_copy(_stem + _direction, f"{_stem}1D", _before)


# The rest.


def _c_string(host: Host, text: bytes) -> int:
    return host.keep(text + b"\0")


@_c_api("cudaGetErrorName", "int error", Needs.NOTHING)
def _error_name(call: ApiCall, error: int) -> int:
    return _c_string(call.machine.host, _ERRORS[error].name.encode() if error in _ERRORS else _UNKNOWN_ERROR)


@_c_api("cudaGetErrorString", "int error", Needs.NOTHING)
def _error_string(call: ApiCall, error: int) -> int:
    return _c_string(call.machine.host, cudaGetErrorString(_ERRORS[error])[1] if error in _ERRORS else _UNKNOWN_ERROR)


@_c_api("cudaRuntimeGetVersion", "out int* version", Needs.NOTHING)
def _runtime_version(call: ApiCall) -> int:
    return int(MODELLED["cudaDriverGetVersion"].implementation(call))


@_c_api(f"cudaRuntimeGetVersion{CUDA_12_MARK}", "out int* version", Needs.NOTHING)
def _runtime_version_of_cuda_12(call: ApiCall) -> int:
    return 12090


@_c_api(
    "cuGetProcAddress_v2",
    "const char* name, out const char** found, int version, uint64_t flags, out int* how",
    Needs.NOTHING,
)
def _get_proc_address(call: ApiCall, name: bytes, version: int, flags: int) -> tuple[bytes | int, int]:
    """Return the symbol's name, which the bridge replaces with a function's address, and the query's result."""
    symbol = symbol_for(name.decode(errors="replace"), version)
    if symbol is None:
        return 0, 1
    return (symbol + ("_ptsz" if flags & _PER_THREAD_DEFAULT_STREAM else "")).encode(), 0


@_c_api("cuGetProcAddress", "const char* name, out const char** found, int version, uint64_t flags", Needs.NOTHING)
def _get_proc_address_of_cuda_11(call: ApiCall, name: bytes, version: int, flags: int) -> Any:
    return _get_proc_address(call, name, version, flags)[0]
