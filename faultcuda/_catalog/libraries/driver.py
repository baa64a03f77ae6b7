"""CUDA's driver API. The runtime shares its errors and its handles."""

from faultcuda._catalog import status
from faultcuda._catalog.library import Effect, ErrorCodes, Kind, Library, Row

CUDA_ERRORS = ErrorCodes(
    short_names={
        "invalid_value": status.INVALID_VALUE,
        "oom": status.OUT_OF_MEMORY,
        "not_initialized": status.NOT_INITIALIZED,
        "unloading": status.DEINITIALIZED,
        "invalid_configuration": status.INVALID_CONFIGURATION,
        "no_device": status.NO_DEVICE,
        "invalid_device": status.INVALID_DEVICE,
        "invalid_image": status.INVALID_IMAGE,
        "invalid_context": status.INVALID_CONTEXT,
        "no_kernel_image": status.NO_BINARY_FOR_GPU,
        "ecc_uncorrectable": status.ECC_UNCORRECTABLE,
        "invalid_ptx": status.INVALID_PTX,
        "invalid_handle": status.INVALID_HANDLE,
        "not_found": status.NOT_FOUND,
        "not_ready": status.NOT_READY,
        "illegal_address": status.ILLEGAL_ADDRESS,
        "launch_out_of_resources": status.OUT_OF_RESOURCES,
        "launch_timeout": status.LAUNCH_TIMEOUT,
        "assert": status.ASSERT,
        "host_memory_not_registered": status.NOT_REGISTERED,
        "misaligned_address": status.MISALIGNED_ADDRESS,
        "launch_failure": status.LAUNCH_FAILED,
        "not_supported": status.NOT_SUPPORTED,
        "capture_unsupported": status.CAPTURE_UNSUPPORTED,
        "capture_invalidated": status.CAPTURE_INVALIDATED,
        "unknown": status.UNKNOWN,
    },
    fallback=status.UNKNOWN,
    # The first two report broken hardware. Of the rest, NVIDIA's headers say that the process must be relaunched.
    sticky={
        status.ECC_UNCORRECTABLE,
        status.NVLINK_UNCORRECTABLE,
        status.CONTAINED,
        status.ILLEGAL_ADDRESS,
        status.LAUNCH_TIMEOUT,
        status.ASSERT,
        status.HARDWARE_STACK_ERROR,
        status.ILLEGAL_INSTRUCTION,
        status.MISALIGNED_ADDRESS,
        status.INVALID_ADDRESS_SPACE,
        status.INVALID_PC,
        status.LAUNCH_FAILED,
        status.TENSOR_MEMORY_LEAK,
        status.MPS_CLIENT_TERMINATED,
        status.EXTERNAL_DEVICE,
    },
    breaks_capture=range(status.CAPTURE_UNSUPPORTED, status.CAPTURE_WRONG_THREAD + 1),
)

# The keys are the errors that only the runtime has.
_SUBSTITUTE_ERRORS = {
    **dict.fromkeys([9, 12, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 27, 32, 37, 52], status.INVALID_VALUE),
    **dict.fromkeys([10, 25, 28, 43, 44, 45, 53, 65, 66, 67, 68, 69, 103, 10000], status.UNKNOWN),
    status.INVALID_SYMBOL: status.NOT_FOUND,
    status.NOT_YET_IMPLEMENTED: status.NOT_SUPPORTED,
    status.INSUFFICIENT_DRIVER: status.SYSTEM_DRIVER_MISMATCH,
    status.INCOMPATIBLE_DRIVER_CONTEXT: status.INVALID_CONTEXT,
    status.INVALID_DEVICE_FUNCTION: status.INVALID_HANDLE,
    status.STARTUP_FAILURE: status.NOT_INITIALIZED,
}

_HANDLES = [
    Kind("memory", status.INVALID_VALUE),
    Kind("pinned_memory", status.INVALID_VALUE),
    Kind("registered_memory", status.NOT_REGISTERED),
    Kind("ipc_memory", status.INVALID_VALUE, counted=True),
    Kind("physical_memory", status.INVALID_VALUE, counted=True, in_context=False),
    Kind("address_range", status.INVALID_VALUE, in_context=False),
    Kind("mapping", status.INVALID_VALUE, in_context=False, forgiving=True),
    Kind("pool", status.INVALID_VALUE, in_context=False),
    Kind("graph", status.INVALID_VALUE, in_context=False),
    Kind("graph_executable", status.INVALID_VALUE),
    Kind("module", lasting=True),
    Kind("library", lasting=True, in_context=False),
    Kind("context", status.INVALID_CONTEXT, lasting=True, in_context=False),
    Kind("green_context", status.INVALID_CONTEXT, lasting=True, in_context=False),
    Kind("primary_context", status.INVALID_CONTEXT, counted=True, lasting=True, in_context=False, is_int=True),
    *map(Kind, ["array", "mipmapped_array", "stream", "event", "linker", "texture", "texture_reference", "surface"]),
    *map(Kind, ["external_memory", "external_semaphore", "graphics_resource"]),
]

_FUNCTIONS: dict[str | None, list[Row]] = {
    "malloc": [
        ("cuMemAlloc cuMemAllocManaged", "+memory size"),
        ("cuMemAllocPitch", "+memory out size size"),
        ("cuMemAllocAsync", "+memory size stream", "outlives_context"),
        ("cuMemAllocFromPoolAsync", "+memory size _ stream", "outlives_context"),
        ("cuArrayCreate", "+array array_2d"),
        ("cuArray3DCreate", "+array array_3d"),
        ("cuMipmappedArrayCreate", "+mipmapped_array array_3d"),
        ("cuMemCreate", "+physical_memory size"),
    ],
    "host_malloc": [
        ("cuMemAllocHost cuMemHostAlloc", "+pinned_memory size"),
        ("cuMemHostRegister", "=registered_memory size"),
    ],
    "create": [
        ("cuStreamCreate cuStreamCreateWithPriority cuGreenCtxStreamCreate", "+stream"),
        ("cuEventCreate cuEventCreateFromEGLSync cuIpcOpenEventHandle", "+event"),
        ("cuGraphCreate cuGraphClone", "+graph"),
        ("cuGraphInstantiate cuGraphInstantiateWithFlags", "+graph_executable graph", "sets_executable"),
        ("cuGraphInstantiateWithParams", "+graph_executable graph", "sets_executable"),
        ("cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary", "+module"),
        ("cuLibraryLoadData cuLibraryLoadFromFile", "+library"),
        ("cuLinkCreate", "_ _ _ +linker"),
        ("cuTexObjectCreate", "+texture"),
        ("cuTexRefCreate", "+texture_reference"),
        ("cuSurfObjectCreate", "+surface"),
        ("cuCtxCreate cuCtxCreate_v3 cuCtxCreate_v4 cuVDPAUCtxCreate", "+context", "switches_context"),
        ("cuDevicePrimaryCtxRetain", "out =primary_context"),
        ("cuGreenCtxCreate", "+green_context"),
        ("cuMemPoolCreate cuMemPoolImportFromShareableHandle", "+pool"),
        ("cuMemPoolImportPointer", "+memory", "outlives_context"),
        ("cuMemAddressReserve", "+address_range size"),
        ("cuMemMap", "=mapping size"),
        ("cuMemImportFromShareableHandle cuMemRetainAllocationHandle cuMulticastCreate", "+physical_memory"),
        ("cuIpcOpenMemHandle", "+ipc_memory"),
        ("cuImportExternalMemory", "+external_memory"),
        ("cuExternalMemoryGetMappedBuffer", "+memory"),
        ("cuExternalMemoryGetMappedMipmappedArray", "+mipmapped_array"),
        ("cuImportExternalSemaphore", "+external_semaphore"),
        ("cuGraphicsGLRegisterBuffer cuGraphicsGLRegisterImage cuGraphicsEGLRegisterImage", "+graphics_resource"),
        ("cuGraphicsVDPAURegisterVideoSurface cuGraphicsVDPAURegisterOutputSurface", "+graphics_resource"),
        # The ledger follows none of the rest: a graph can take over a user object's references, and the others
        # are ties between things that are followed themselves.
        ("cuUserObjectCreate", "out"),
        ("cuLogicalEndpointCreate cuLogicalEndpointImport cuLogicalEndpointIdReserve", ""),
        ("cuGraphicsMapResources cuCtxAttach cuGraphConditionalHandleCreate", ""),
    ],
    "destroy": [
        ("cuMemFree", "-memory", "synchronizes"),
        ("cuMemFreeAsync", "-memory stream"),
        ("cuMemFreeHost", "-pinned_memory", "synchronizes"),
        ("cuMemHostUnregister", "-registered_memory"),
        ("cuArrayDestroy", "-array"),
        ("cuMipmappedArrayDestroy", "-mipmapped_array"),
        ("cuMemRelease", "-physical_memory"),
        ("cuMemAddressFree", "-address_range size"),
        ("cuMemUnmap", "-mapping size"),
        ("cuStreamDestroy", "-stream", "abandons_capture"),
        ("cuEventDestroy", "-event"),
        ("cuGraphDestroy", "-graph"),
        ("cuGraphExecDestroy", "-graph_executable", "sets_executable"),
        ("cuModuleUnload", "-module"),
        ("cuLibraryUnload", "-library"),
        ("cuLinkDestroy", "-linker"),
        ("cuTexObjectDestroy", "-texture"),
        ("cuTexRefDestroy", "-texture_reference"),
        ("cuSurfObjectDestroy", "-surface"),
        ("cuCtxDestroy", "-context", "switches_context clears_context"),
        ("cuDevicePrimaryCtxRelease", "-primary_context", "clears_context"),
        ("cuGreenCtxDestroy", "-green_context"),
        ("cuMemPoolDestroy", "-pool"),
        ("cuIpcCloseMemHandle", "-ipc_memory"),
        ("cuDestroyExternalMemory", "-external_memory"),
        ("cuDestroyExternalSemaphore", "-external_semaphore"),
        ("cuGraphicsUnregisterResource", "-graphics_resource"),
        ("cuUserObjectRelease cuLogicalEndpointDestroy cuLogicalEndpointIdRelease", ""),
        ("cuGraphicsUnmapResources cuCtxDetach", ""),
    ],
    "launch": [
        ("cuLaunchKernel cuLaunchCooperativeKernel", "kernel _ _ _ _ _ _ _ stream"),
        ("cuLaunchKernelEx", "launch_config kernel"),
        ("cuLaunch cuLaunchGrid", "kernel"),
        ("cuLaunchGridAsync", "kernel _ _ stream"),
        ("cuLaunchCooperativeKernelMultiDevice", ""),
        ("cuGraphLaunch", "_ stream", "launches_graph"),
        ("cuLaunchHostFunc cuLaunchHostFunc_v2", "stream"),
    ],
    "copy": [
        ("cuMemcpy cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD", "_ _ size", "synchronizes"),
        ("cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync", "_ _ size"),
        ("cuMemcpyWithAttributesAsync", "_ _ size"),
        ("cuMemcpyPeer", "_ _ _ _ size", "synchronizes"),
        ("cuMemcpyPeerAsync", "_ _ _ _ size"),
        ("cuMemcpy2D cuMemcpy2DUnaligned cuMemcpy3D cuMemcpy3DPeer", "", "synchronizes"),
        ("cuMemcpyDtoA cuMemcpyAtoD cuMemcpyHtoA cuMemcpyAtoH cuMemcpyAtoA", "", "synchronizes"),
        ("cuMemcpy2DAsync cuMemcpy3DAsync cuMemcpy3DPeerAsync cuMemcpyHtoAAsync cuMemcpyAtoHAsync", ""),
        ("cuMemcpyBatchAsync cuMemcpy3DBatchAsync cuMemcpy3DWithAttributesAsync", ""),
        ("cuMemsetD8 cuMemsetD8Async", "_ _ size"),
        ("cuMemsetD2D8 cuMemsetD2D8Async", "_ _ _ size size"),
        ("cuMemsetD16 cuMemsetD16Async cuMemsetD32 cuMemsetD32Async", ""),
        ("cuMemsetD2D16 cuMemsetD2D16Async cuMemsetD2D32 cuMemsetD2D32Async", ""),
    ],
    "sync": [
        ("cuCtxSynchronize cuCtxSynchronize_v2 cuEventSynchronize", "", "synchronizes"),
        ("cuStreamSynchronize", "stream", "synchronizes"),
    ],
    "capture": [
        # A failed capture destroys its `graph`. A failed recapture leaves that to the caller.
        ("cuStreamBeginCapture cuStreamBeginRecaptureToGraph", "stream", "begins_capture"),
        ("cuStreamBeginCaptureToGraph", "stream graph", "begins_capture"),
        ("cuStreamEndCapture", "stream +graph", "ends_capture nulls_output"),
        ("cuStreamUpdateCaptureDependencies", "stream"),
    ],
    "init": [
        ("cuInit", ""),
        ("cuDeviceGetCount", "out", "counts_devices"),
    ],
    None: [
        ("cuGetErrorName cuGetErrorString cuDriverGetVersion cuGetProcAddress", "", "infallible"),
        ("cuGetExportTable", "", "infallible reveals_runtime"),
        ("cuStreamQuery cuEventQuery", "", "synchronizes"),
        ("cuMemGetInfo", "out out", "reports_memory"),
        ("cuDevicePrimaryCtxReset", "_", "clears_context"),
        ("cuGraphAddNode cuGraphAddNode_v2 cuGraphAddNode_v3", "out", "adopts_child_graph"),
        ("cuGraphNodeSetParams cuGraphNodeSetParams_v2", "_", "adopts_child_graph"),
        ("cuGraphExecUpdate", "_ graph", "sets_executable"),
        ("cuCtxSetCurrent cuCtxPushCurrent cuCtxPopCurrent", "", "switches_context asked_by_runtime"),
        ("cuCtxGetCurrent cuCtxGetDevice cuCtxGetApiVersion cuDevicePrimaryCtxGetState", "", "asked_by_runtime"),
        ("cuDeviceGet cuDeviceGetAttribute cuDeviceTotalMem cuDeviceGetName cuDeviceGetUuid", "", "asked_by_runtime"),
        ("cuModuleGetLoadingMode cuLibraryGetKernel cuKernelGetFunction cuKernelGetName", "", "asked_by_runtime"),
        ("cuArray3DGetDescriptor", "", "asked_by_runtime"),
    ],
}

_QUEUES_WORK = r"cu(Mem(cpy|set|Free).*Async|Stream(AddCallback|WriteValue))"

# What does not use the context. tests/conformance/recording.json has what a GPU showed.
GRAPH_CALLS_WITHOUT_CONTEXT = (
    r"Graph(?!ics|Instantiate|Upload|Launch|KernelNodeCopy"
    r"|Add(Kernel|Memcpy|Memset)Node|(Exec)?(Kernel|Memcpy|Memset)NodeSet)"
)
_SURVIVES_STICKY = (
    r"cu(Init|Device(?!Register|Unregister)|Ctx(Destroy|Detach|(Get|Set|Push|Pop)Current|SetFlags)"
    rf"|CtxGet(Device|Flags|ApiVersion|Id)|{GRAPH_CALLS_WITHOUT_CONTEXT}|UserObject|Logs"
    r"|Library(Load|Unload|GetKernel|Enumerate)|Kernel(?!GetFunction|GetParam)|Pointer|ModuleGetLoading"
    r"|ThreadExchangeStreamCaptureMode|MemPool|Mem[GS]et(Default)?MemPool"
    r"|Mem(AddressReserve|AddressFree|Create|Release|Map$|Unmap|[GS]etAccess|(Get|Retain)Allocation))"
)

# Where a macro of cuda.h changes more than the version.
_LINKED_AS = {"cuGraphInstantiate": ["cuGraphInstantiateWithFlags"]}

LIBRARY = Library(
    name="driver",
    file_names=["libcuda.so.1"],
    python_module="cuda.bindings.driver",
    status_type="CUresult",
    success=status.SUCCESS,
    errors=CUDA_ERRORS,
    substitute_errors=_SUBSTITUTE_ERRORS,
    handles=_HANDLES,
    functions=_FUNCTIONS,
    effects_by_pattern={
        Effect.survives_sticky: _SURVIVES_STICKY,
        Effect.may_be_refused: "cu(MemSetAccess|KernelSetAttribute)",
        Effect.queues_work: _QUEUES_WORK,
    },
    is_redirected=False,
    driver_calls=lambda name: _LINKED_AS.get(name, []),
)
