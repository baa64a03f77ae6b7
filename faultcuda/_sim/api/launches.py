"""Kernel launches."""

from math import prod
from struct import unpack

from faultcuda._errors import Unmodelled
from faultcuda._sim.api.kernels import MAX_DYNAMIC_SHARED, MAX_THREADS, attributes_of, resident_blocks
from faultcuda._sim.api.modules import function_in
from faultcuda._sim.host import Host
from faultcuda._sim.model.code import KernelLaunch, LoadedKernel
from faultcuda._sim.model.enums import LaunchAttribute
from faultcuda._sim.model.objects import Context
from faultcuda._sim.sizes import Dim3
from faultcuda._sim.status import (
    COOPERATIVE_LAUNCH_TOO_LARGE,
    INVALID_DEVICE_FUNCTION,
    INVALID_HANDLE,
    OUT_OF_RESOURCES,
    StatusError,
    require,
)
from faultcuda._sim.table import ApiCall, Struct, api

_BUFFER, _BUFFER_SIZE = 1, 2  # the keys in `extra`
_COOPERATIVE, _CLUSTER = LaunchAttribute.COOPERATIVE, LaunchAttribute.CLUSTER_DIMENSION
_EVENT_ATTRIBUTES = (LaunchAttribute.PROGRAMMATIC_EVENT, LaunchAttribute.LAUNCH_COMPLETION_EVENT)


def _dim3(given: Struct) -> Dim3:
    return given.x, given.y, given.z


def dimensions(given: Struct) -> tuple[Dim3, Dim3]:
    """Return the grid and the block in a struct of either API."""
    if hasattr(given, "gridDim"):
        return _dim3(given.gridDim), _dim3(given.blockDim)
    return (given.gridDimX, given.gridDimY, given.gridDimZ), (given.blockDimX, given.blockDimY, given.blockDimZ)


def _words(host: Host, address: int, count: int) -> tuple[int, ...]:
    return unpack(f"{count}Q", host.read(address, 8 * count))


def _parameters(host: Host, function: LoadedKernel, table: int, extra: int) -> bytes:
    kernel = function.kernel
    packed = memoryview(bytearray(kernel.parameter_bytes))
    require(not (table and extra))
    if extra:
        given = {}
        while key := _words(host, extra, 1)[0]:
            require(key in (_BUFFER, _BUFFER_SIZE) and key not in given)
            given[key], extra = _words(host, extra + 8, 1)[0], extra + 16
        require(len(given) == 2 or not kernel.parameters)
        if kernel.parameters:
            (size,) = _words(host, given[_BUFFER_SIZE], 1)
            require(size <= len(packed), OUT_OF_RESOURCES)
            host.read_into(packed[:size], given[_BUFFER])
    else:
        for parameter, address in zip(kernel.parameters, _words(host, table, len(kernel.parameters)), strict=True):
            host.read_into(packed[parameter.offset : parameter.offset + parameter.size], address)
    return bytes(packed)


def launch_of(
    call: ApiCall, context: Context | None, handle: int, grid: Dim3, block: Dim3, shared: int, table: int, extra: int
) -> KernelLaunch:
    function = function_in(call, handle, context)
    require(context in (None, function.context), INVALID_HANDLE)
    device, limits = function.context.device.properties, attributes_of(function)
    most = device["maxGridSize"] + device["maxThreadsDim"]
    require(all(0 < size <= limit for size, limit in zip(grid + block, most, strict=True)))
    require(prod(block) <= limits[MAX_THREADS] and shared <= limits[MAX_DYNAMIC_SHARED])
    require(function.kernel.required_block in (None, block))
    return KernelLaunch(function, grid, block, shared, _parameters(call.machine.host, function, table, extra))


def launch(
    call: ApiCall, handle: int, grid: Dim3, block: Dim3, shared: int, stream_handle: int, table: int, extra: int = 0,
    cooperative: bool = False,
) -> None:  # fmt: skip
    stream = call.stream_for_work(stream_handle)
    require(handle, INVALID_DEVICE_FUNCTION if call.runtime else INVALID_HANDLE)
    # The runtime launches only on the current device. The driver goes by the stream.
    require(not call.runtime or stream.context.device is call.context.device, INVALID_HANDLE)
    try:
        work = launch_of(call, stream.context, handle, grid, block, shared, table, extra)
        if cooperative:
            work.cooperative = True
            multiprocessors = stream.context.device.properties["multiProcessorCount"]
            room = resident_blocks(work.function, prod(block), shared) * multiprocessors
            require(prod(grid) <= room, COOPERATIVE_LAUNCH_TOO_LARGE)
    except StatusError as error:
        raise stream.capture.refuse(error.status) if stream.capture else error from None
    call.submit(stream, work)


@api("cuLaunchKernel")
def launch_kernel(call: ApiCall, handle: int, gx: int, gy: int, gz: int, bx: int, by: int, bz: int, *rest: int) -> None:
    shared, stream, table, extra = rest
    launch(call, handle, (gx, gy, gz), (bx, by, bz), shared, stream, table, extra)


@api("cuFuncSetBlockShape")
def set_block_shape(call: ApiCall, handle: int, x: int, y: int, z: int) -> None:
    """PyCUDA calls this before cuLaunchKernel. Only cuLaunchGrid, which is not modelled, would use the shape."""
    function = function_in(call, handle)
    require(min(x, y, z) > 0 and x * y * z <= attributes_of(function)[MAX_THREADS])


@api("cuLaunchCooperativeKernel")
def launch_together(
    call: ApiCall, handle: int, gx: int, gy: int, gz: int, bx: int, by: int, bz: int, *rest: int
) -> None:
    shared, stream, table = rest
    launch(call, handle, (gx, gy, gz), (bx, by, bz), shared, stream, table, cooperative=True)


@api("cudaLaunchKernel")
def launch_from_c(
    call: ApiCall, handle: int, grid: Struct, block: Struct, table: int, shared: int, stream: int
) -> None:
    launch(call, handle, _dim3(grid), _dim3(block), shared, stream, table)


@api("cudaLaunchCooperativeKernel")
def together_from_c(
    call: ApiCall, handle: int, grid: Struct, block: Struct, table: int, shared: int, stream: int
) -> None:
    launch(call, handle, _dim3(grid), _dim3(block), shared, stream, table, cooperative=True)


@api("cudaLaunchKernelExC cuLaunchKernelEx")
def launch_configured(call: ApiCall, config: Struct, handle: int, table: int, extra: int = 0) -> None:
    """Launch a kernel with attributes. Those that only tune scheduling have no effect."""
    require(config)
    given = config.attrs[: config.numAttrs] if config.numAttrs else []
    attributes = {each.id: each.val if call.runtime else each.value for each in given}
    shared, stream = (
        (config.dynamicSmemBytes, config.stream) if call.runtime else (config.sharedMemBytes, config.hStream)
    )
    cluster = attributes[_CLUSTER].clusterDim if _CLUSTER in attributes else None
    if (cluster and prod(_dim3(cluster)) > 1) or attributes.keys() & _EVENT_ATTRIBUTES:
        raise Unmodelled("The simulator does not model launches with clusters or events. Run this on a GPU.")
    cooperative = _COOPERATIVE in attributes and attributes[_COOPERATIVE].cooperative
    launch(call, handle, *dimensions(config), shared, stream, table, extra, cooperative)
