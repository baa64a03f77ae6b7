"""What can be asked of a kernel, and set on it: attributes, parameters and occupancy.

PTX has no physical registers, so every kernel is said to use 32 and they never limit a launch.
"""

from faultcuda._errors import Unmodelled
from faultcuda._sim.api.modules import function_in
from faultcuda._sim.model.code import LibraryKernel, LoadedKernel
from faultcuda._sim.model.enums import FunctionAttribute
from faultcuda._sim.sizes import MAX_BLOCK_THREADS, WARP_SIZE, round_up
from faultcuda._sim.status import INVALID_DEVICE_FUNCTION, require
from faultcuda._sim.table import ApiCall, Needs, api

MAX_THREADS = FunctionAttribute.MAX_THREADS_PER_BLOCK
MAX_DYNAMIC_SHARED = FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
_CARVEOUT = FunctionAttribute.PREFERRED_SHARED_MEMORY_CARVEOUT
# cudaFuncAttributes' fields, in the order of CUfunction_attribute.
_FIELDS = (
    *("maxThreadsPerBlock", "sharedSizeBytes", "constSizeBytes", "localSizeBytes", "numRegs", "ptxVersion"),
    *("binaryVersion", "cacheModeCA", "maxDynamicSharedSizeBytes", "preferredShmemCarveout", "clusterDimMustBeSet"),
    *("requiredClusterWidth", "requiredClusterHeight", "requiredClusterDepth", "nonPortableClusterSizeAllowed"),
    *("clusterSchedulingPolicyPreference", "deviceNodeUpdateStatus", "sharedMemoryMode"),
)


def attributes_of(function: LoadedKernel) -> dict[int, int]:
    kernel, code, device = function.kernel, function.module.code, function.context.device
    return {
        MAX_THREADS: min(kernel.max_threads or MAX_BLOCK_THREADS, MAX_BLOCK_THREADS),
        FunctionAttribute.SHARED_SIZE_BYTES: kernel.shared_bytes,
        FunctionAttribute.CONST_SIZE_BYTES: sum(
            variable.size for variable in code.variables.values() if variable.space == "const"
        ),
        FunctionAttribute.LOCAL_SIZE_BYTES: kernel.local_bytes,
        FunctionAttribute.NUM_REGS: 32,
        FunctionAttribute.PTX_VERSION: code.target.architecture,
        FunctionAttribute.BINARY_VERSION: device.capability[0] * 10 + device.capability[1],
        MAX_DYNAMIC_SHARED: max(device.properties["sharedMemPerBlock"] - kernel.shared_bytes, 0),
        _CARVEOUT: -1,
        **function.settings,
    }


def _function(call: ApiCall, handle: int) -> LoadedKernel:
    require(handle or not call.runtime, INVALID_DEVICE_FUNCTION)
    return function_in(call, handle)


def _of_own_api(call: ApiCall, handle: int) -> LoadedKernel:
    """Return the kernel, for a call that takes only a CUkernel in the runtime and only a CUfunction in the driver."""
    function = _function(call, handle)
    call.get(LibraryKernel if call.runtime else LoadedKernel, handle)
    return function


def _on_device(call: ApiCall, handle: int, ordinal: int) -> LoadedKernel:
    """Return a CUkernel's function in the device's primary context, which keeps its attributes."""
    call.get(LibraryKernel, handle)
    return function_in(call, handle, call.device(ordinal).primary)


def _attribute(function: LoadedKernel, which: int) -> int:
    require(0 <= which < len(_FIELDS))
    return attributes_of(function).get(which, 0)


def _set_attribute(function: LoadedKernel, which: int, value: int) -> None:
    most_shared = function.context.device.properties["sharedMemPerBlockOptin"] - function.kernel.shared_bytes
    ranges: dict[int, tuple[int, int]] = {MAX_DYNAMIC_SHARED: (0, most_shared), _CARVEOUT: (-1, 100)}
    low, high = ranges.get(which, (0, 16))
    require(MAX_DYNAMIC_SHARED <= which < len(_FIELDS) and low <= value <= high)
    function.settings[which] = value


@api("cuFuncGetAttribute")
def attribute(call: ApiCall, which: int, handle: int) -> int:
    return _attribute(call.get(LoadedKernel, handle), which)


@api("cuKernelGetAttribute", needs=Needs.DRIVER)
def kernel_attribute(call: ApiCall, which: int, handle: int, ordinal: int) -> int:
    return _attribute(_on_device(call, handle, ordinal), which)


@api("cudaFuncGetAttributes")
def all_attributes(call: ApiCall, handle: int) -> dict[str, int]:
    function = _of_own_api(call, handle)
    return {_FIELDS[which]: value for which, value in attributes_of(function).items()}


@api("cudaFuncSetAttribute cuFuncSetAttribute")
def set_attribute(call: ApiCall, handle: int, which: int, value: int) -> None:
    _set_attribute(_of_own_api(call, handle), which, value)


@api("cuKernelSetAttribute", needs=Needs.DRIVER)
def set_kernel_attribute(call: ApiCall, which: int, value: int, handle: int, ordinal: int) -> None:
    _set_attribute(_on_device(call, handle, ordinal), which, value)


@api("cudaKernelSetAttributeForDevice", needs=Needs.DRIVER)
def set_attribute_for_device(call: ApiCall, handle: int, which: int, value: int, ordinal: int) -> None:
    set_kernel_attribute(call, which, value, handle, ordinal)


@api("cudaFuncSetCacheConfig cuFuncSetCacheConfig cudaFuncSetSharedMemConfig cuFuncSetSharedMemConfig")
def set_cache_config(call: ApiCall, handle: int, config: int) -> None:
    require(_of_own_api(call, handle) and 0 <= config <= 3)


@api("cuKernelSetCacheConfig", needs=Needs.DRIVER)
def set_kernel_cache_config(call: ApiCall, handle: int, config: int, ordinal: int) -> None:
    require(_on_device(call, handle, ordinal) and 0 <= config <= 3)


@api("cuFuncGetName")
def name(call: ApiCall, handle: int) -> bytes:
    require(handle)
    return call.get(LoadedKernel, handle).kernel.name.encode()


@api("cuKernelGetName", needs=Needs.NOTHING)
def kernel_name(call: ApiCall, handle: int) -> bytes:
    # The shim asks before a launch, which may be the call that starts CUDA. nvcc's kernels are registered by then.
    if not isinstance(call.machine.objects.get(handle), LibraryKernel):
        call.prepare(Needs.DRIVER)
    require(handle)
    return call.get(LibraryKernel, handle).kernel.name.encode()


@api("cuFuncGetParamInfo cuKernelGetParamInfo", needs=Needs.DRIVER)
def parameter(call: ApiCall, handle: int, index: int) -> tuple[int, int]:
    parameters = function_in(call, handle).kernel.parameters
    require(index < len(parameters))
    return parameters[index].offset, parameters[index].size


@api("cudaFuncGetParamCount cuFuncGetParamCount cuKernelGetParamCount", needs=Needs.DRIVER)
def parameter_count(call: ApiCall, handle: int) -> int:
    return len(function_in(call, handle).kernel.parameters)


@api("cuFuncGetModule")
def module_of(call: ApiCall, handle: int) -> int:
    return call.get(LoadedKernel, handle).module.handle


@api("cuFuncIsLoaded")
def is_loaded(call: ApiCall, handle: int) -> int:
    return int(bool(call.get(LoadedKernel, handle)))


@api("cuFuncLoad")
def load(call: ApiCall, handle: int) -> None:
    call.get(LoadedKernel, handle)


@api("cuKernelGetFunction")
def function_of(call: ApiCall, handle: int) -> int:
    return function_in(call, call.get(LibraryKernel, handle).handle).handle


@api("cuKernelGetLibrary", needs=Needs.DRIVER)
def library_of_kernel(call: ApiCall, handle: int) -> int:
    return call.get(LibraryKernel, handle).library.handle


def resident_blocks(function: LoadedKernel, threads: int, dynamic_shared: int) -> int:
    """Return how many blocks one multiprocessor holds at once."""
    device, limits = function.context.device.properties, attributes_of(function)
    if threads > device["maxThreadsPerBlock"] or dynamic_shared > limits[MAX_DYNAMIC_SHARED]:
        return 0
    shared = round_up(function.kernel.shared_bytes + dynamic_shared + device["reservedSharedMemPerBlock"], 128)
    by_threads = device["maxThreadsPerMultiProcessor"] // round_up(threads, WARP_SIZE)
    return int(
        min(device["maxBlocksPerMultiProcessor"], by_threads, device["sharedMemPerMultiprocessor"] // (shared or 1))
    )


@api("cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
@api("cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def occupancy(call: ApiCall, handle: int, threads: int, dynamic_shared: int, flags: int = 0) -> int:
    require(threads > 0 and flags <= 1)
    return resident_blocks(_function(call, handle), threads, dynamic_shared)


@api("cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags")
def best_block(call: ApiCall, handle: int, shared_for: int, shared: int, limit: int, flags: int = 0) -> tuple[int, int]:
    if shared_for:
        raise Unmodelled("The simulator does not call back for a block's shared memory. Pass a fixed size.")
    function = _function(call, handle)
    require(limit >= 0 and flags <= 1)
    most = min(limit or MAX_BLOCK_THREADS, attributes_of(function)[MAX_THREADS])
    sizes = (min(size, most) for size in range(round_up(most, WARP_SIZE), 0, -WARP_SIZE))
    best = max(sizes, key=lambda size: size * resident_blocks(function, size, shared))
    blocks = resident_blocks(function, best, shared)
    return blocks * function.context.device.properties["multiProcessorCount"], best if blocks else 0


@api("cudaOccupancyAvailableDynamicSMemPerBlock cuOccupancyAvailableDynamicSMemPerBlock")
def available_shared(call: ApiCall, handle: int, blocks: int, threads: int) -> int:
    function = _function(call, handle)
    device = function.context.device.properties
    require(threads > 0 and 0 < blocks <= resident_blocks(function, threads, 0))
    each = device["sharedMemPerMultiprocessor"] // blocks // 128 * 128 - function.kernel.shared_bytes
    return int(min(each, attributes_of(function)[MAX_DYNAMIC_SHARED]))
