"""One row for each group of functions that behave alike: (names, leading C arguments, effects).

The arguments, in C order:

    +KIND   an output that receives a new resource      size     a factor of the size in bytes
    =KIND   an input that becomes a resource            stream   the stream
    -KIND   an input that is released                   kernel   the kernel
    out     any other output                            _        any other input

The effects are those of `functions.Effect`.
"""

Row = tuple[str, str] | tuple[str, str, str]

ROWS: dict[str | None, list[Row]] = {
    "malloc": [
        ("cudaMalloc cudaMallocManaged cuMemAlloc cuMemAllocManaged", "+memory size"),
        ("cudaMallocPitch cuMemAllocPitch", "+memory out size size"),
        ("cudaMalloc3D", "+memory size"),
        ("cudaMallocAsync cuMemAllocAsync", "+memory size stream"),
        ("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync", "+memory size _ stream"),
        ("cudaMallocArray", "+array size size size"),
        ("cudaMalloc3DArray", "+array size size"),
        ("cuArrayCreate cuArray3DCreate", "+array size"),
        ("cudaMallocMipmappedArray", "+mipmapped_array size size"),
        ("cuMipmappedArrayCreate", "+mipmapped_array size"),
        ("cuMemCreate", "+physical_memory size"),
    ],
    "host_malloc": [
        ("cudaMallocHost cudaHostAlloc cuMemAllocHost cuMemHostAlloc", "+pinned_memory size"),
        ("cudaHostRegister cuMemHostRegister", "=registered_memory size"),
    ],
    "create": [
        ("cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority", "+stream"),
        ("cuStreamCreate cuStreamCreateWithPriority cuGreenCtxStreamCreate cudaExecutionCtxStreamCreate", "+stream"),
        ("cudaEventCreate cudaEventCreateWithFlags cudaEventCreateFromEGLSync cudaIpcOpenEventHandle", "+event"),
        ("cuEventCreate cuEventCreateFromEGLSync cuIpcOpenEventHandle", "+event"),
        ("cudaGraphCreate cudaGraphClone cuGraphCreate cuGraphClone", "+graph"),
        ("cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaGraphInstantiateWithParams", "+graph_executable"),
        ("cuGraphInstantiate cuGraphInstantiateWithFlags cuGraphInstantiateWithParams", "+graph_executable"),
        ("cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary", "+module"),
        ("cudaLibraryLoadData cudaLibraryLoadFromFile cuLibraryLoadData cuLibraryLoadFromFile", "+library"),
        ("cuLinkCreate", "_ _ _ +linker"),
        ("cudaCreateTextureObject cuTexObjectCreate", "+texture"),
        ("cuTexRefCreate", "+texture_reference"),
        ("cudaCreateSurfaceObject cuSurfObjectCreate", "+surface"),
        ("cuCtxCreate cuCtxCreate_v3 cuCtxCreate_v4 cuVDPAUCtxCreate", "+context", "switches_context"),
        ("cuDevicePrimaryCtxRetain", "out =primary_context"),
        ("cudaGreenCtxCreate cuGreenCtxCreate", "+green_context"),
        ("cudaMemPoolCreate cuMemPoolCreate", "+pool"),
        ("cudaMemPoolImportFromShareableHandle cuMemPoolImportFromShareableHandle", "+pool"),
        ("cudaMemPoolImportPointer cuMemPoolImportPointer", "+memory"),
        ("cuMemAddressReserve", "+address_range size"),
        ("cuMemMap", "=mapping size"),
        ("cuMemImportFromShareableHandle cuMemRetainAllocationHandle cuMulticastCreate", "+physical_memory"),
        ("cudaIpcOpenMemHandle cuIpcOpenMemHandle", "+ipc_memory"),
        ("cudaImportExternalMemory cuImportExternalMemory", "+external_memory"),
        ("cudaExternalMemoryGetMappedBuffer cuExternalMemoryGetMappedBuffer", "+memory"),
        ("cudaExternalMemoryGetMappedMipmappedArray cuExternalMemoryGetMappedMipmappedArray", "+mipmapped_array"),
        ("cudaImportExternalSemaphore cuImportExternalSemaphore", "+external_semaphore"),
        ("cudaGraphicsGLRegisterBuffer cudaGraphicsGLRegisterImage cudaGraphicsEGLRegisterImage", "+graphics_resource"),
        ("cuGraphicsGLRegisterBuffer cuGraphicsGLRegisterImage cuGraphicsEGLRegisterImage", "+graphics_resource"),
        ("cudaGraphicsVDPAURegisterVideoSurface cudaGraphicsVDPAURegisterOutputSurface", "+graphics_resource"),
        ("cuGraphicsVDPAURegisterVideoSurface cuGraphicsVDPAURegisterOutputSurface", "+graphics_resource"),
        # The ledger follows none of the rest: a graph can take over a user object's references, and the others
        # are ties between things that are followed themselves.
        ("cudaUserObjectCreate cuUserObjectCreate", "out"),
        ("cuLogicalEndpointCreate cuLogicalEndpointImport cuLogicalEndpointIdReserve", ""),
        ("cudaGraphicsMapResources cuGraphicsMapResources cudaGraphConditionalHandleCreate cuCtxAttach", ""),
        ("cuGraphConditionalHandleCreate", ""),
    ],
    "destroy": [
        ("cudaFree cuMemFree", "-memory", "synchronizes"),
        ("cudaFreeAsync cuMemFreeAsync", "-memory stream"),
        ("cudaFreeHost cuMemFreeHost", "-pinned_memory", "synchronizes"),
        ("cudaHostUnregister cuMemHostUnregister", "-registered_memory"),
        ("cudaFreeArray cuArrayDestroy", "-array"),
        ("cudaFreeMipmappedArray cuMipmappedArrayDestroy", "-mipmapped_array"),
        ("cuMemRelease", "-physical_memory"),
        ("cuMemAddressFree", "-address_range size"),
        ("cuMemUnmap", "-mapping size"),
        ("cudaStreamDestroy cuStreamDestroy", "-stream"),
        ("cudaEventDestroy cuEventDestroy", "-event"),
        ("cudaGraphDestroy cuGraphDestroy", "-graph"),
        ("cudaGraphExecDestroy cuGraphExecDestroy", "-graph_executable"),
        ("cuModuleUnload", "-module"),
        ("cudaLibraryUnload cuLibraryUnload", "-library"),
        ("cuLinkDestroy", "-linker"),
        ("cudaDestroyTextureObject cuTexObjectDestroy", "-texture"),
        ("cuTexRefDestroy", "-texture_reference"),
        ("cudaDestroySurfaceObject cuSurfObjectDestroy", "-surface"),
        ("cuCtxDestroy", "-context", "switches_context clears_context"),
        ("cuDevicePrimaryCtxRelease", "-primary_context", "clears_context"),
        ("cudaExecutionCtxDestroy cuGreenCtxDestroy", "-green_context"),
        ("cudaMemPoolDestroy cuMemPoolDestroy", "-pool"),
        ("cudaIpcCloseMemHandle cuIpcCloseMemHandle", "-ipc_memory"),
        ("cudaDestroyExternalMemory cuDestroyExternalMemory", "-external_memory"),
        ("cudaDestroyExternalSemaphore cuDestroyExternalSemaphore", "-external_semaphore"),
        ("cudaGraphicsUnregisterResource cuGraphicsUnregisterResource", "-graphics_resource"),
        ("cudaUserObjectRelease cuUserObjectRelease cuLogicalEndpointDestroy cuLogicalEndpointIdRelease", ""),
        ("cudaGraphicsUnmapResources cuGraphicsUnmapResources cuCtxDetach", ""),
    ],
    "launch": [
        ("cuLaunchKernel cuLaunchCooperativeKernel", "kernel _ _ _ _ _ _ _ stream"),
        ("cuLaunchKernelEx cudaLaunchKernelExC", "_ kernel"),
        ("cudaLaunchKernel cudaLaunchCooperativeKernel", "kernel _ _ _ _ _ _ stream"),  # A dim3 is two words.
        ("cuLaunch cuLaunchGrid cuLaunchGridAsync", "kernel"),
        ("cuLaunchCooperativeKernelMultiDevice", ""),
        ("cudaGraphLaunch cuGraphLaunch", "_ stream"),
        ("cudaLaunchHostFunc cudaLaunchHostFunc_v2 cuLaunchHostFunc cuLaunchHostFunc_v2", "stream"),
    ],
    "copy": [
        ("cudaMemcpy cuMemcpy cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD", "_ _ size", "synchronizes"),
        ("cudaMemcpyToSymbol cudaMemcpyFromSymbol", "_ _ size", "synchronizes"),
        ("cudaMemcpyAsync cudaMemcpyToSymbolAsync cudaMemcpyFromSymbolAsync", "_ _ size"),
        ("cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync", "_ _ size"),
        ("cudaMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync", "_ _ size"),
        ("cudaMemcpyPeer cuMemcpyPeer", "_ _ _ _ size", "synchronizes"),
        ("cudaMemcpyPeerAsync cuMemcpyPeerAsync", "_ _ _ _ size"),
        ("cudaMemcpy2D", "_ _ _ _ size size", "synchronizes"),
        ("cudaMemcpy2DAsync", "_ _ _ _ size size"),
        ("cudaMemcpy3D cudaMemcpy3DPeer cuMemcpy2D cuMemcpy2DUnaligned cuMemcpy3D cuMemcpy3DPeer", "", "synchronizes"),
        ("cudaMemcpyToArray cudaMemcpyFromArray cudaMemcpyArrayToArray", "", "synchronizes"),
        ("cudaMemcpy2DToArray cudaMemcpy2DFromArray cudaMemcpy2DArrayToArray", "", "synchronizes"),
        ("cuMemcpyDtoA cuMemcpyAtoD cuMemcpyHtoA cuMemcpyAtoH cuMemcpyAtoA", "", "synchronizes"),
        ("cudaMemcpy3DAsync cudaMemcpy3DPeerAsync cuMemcpy2DAsync cuMemcpy3DAsync cuMemcpy3DPeerAsync", ""),
        ("cudaMemcpyToArrayAsync cudaMemcpyFromArrayAsync cuMemcpyHtoAAsync cuMemcpyAtoHAsync", ""),
        ("cudaMemcpy2DToArrayAsync cudaMemcpy2DFromArrayAsync", ""),
        ("cudaMemcpyBatchAsync cudaMemcpy3DBatchAsync cuMemcpyBatchAsync cuMemcpy3DBatchAsync", ""),
        ("cudaMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync", ""),
        ("cudaMemset cudaMemsetAsync cuMemsetD8 cuMemsetD8Async", "_ _ size"),
        ("cudaMemset2D cudaMemset2DAsync cuMemsetD2D8 cuMemsetD2D8Async", "_ _ _ size size"),
        ("cudaMemset3D cudaMemset3DAsync cuMemsetD16 cuMemsetD16Async cuMemsetD32 cuMemsetD32Async", ""),
        ("cuMemsetD2D16 cuMemsetD2D16Async cuMemsetD2D32 cuMemsetD2D32Async", ""),
    ],
    "sync": [
        ("cudaDeviceSynchronize cuCtxSynchronize cuCtxSynchronize_v2 cudaExecutionCtxSynchronize", "", "synchronizes"),
        ("cudaStreamSynchronize cuStreamSynchronize", "stream", "synchronizes"),
        ("cudaEventSynchronize cuEventSynchronize", "", "synchronizes"),
    ],
    "capture": [
        ("cudaStreamBeginCapture cudaStreamBeginCaptureToGraph", "stream", "begins_capture"),
        ("cudaStreamBeginRecaptureToGraph cuStreamBeginRecaptureToGraph", "stream", "begins_capture"),
        ("cuStreamBeginCapture cuStreamBeginCaptureToGraph", "stream", "begins_capture"),
        ("cudaStreamEndCapture cuStreamEndCapture", "stream +graph", "ends_capture"),
        ("cudaStreamUpdateCaptureDependencies cuStreamUpdateCaptureDependencies", "stream"),
    ],
    "init": [
        ("cuInit cudaInitDevice", ""),
        ("cudaGetDeviceCount cuDeviceGetCount", "out"),
        ("cudaSetDevice", "", "switches_context"),
    ],
    None: [
        ("cudaGetLastError", "", "reads_last_error clears_last_error infallible"),
        ("cudaPeekAtLastError", "", "reads_last_error infallible"),
        ("cudaGetErrorName cudaGetErrorString cuGetErrorName cuGetErrorString", "", "infallible"),
        ("cudaDriverGetVersion cudaRuntimeGetVersion cuDriverGetVersion cudaCreateChannelDesc", "", "infallible"),
        ("cuGetProcAddress cuGetExportTable", "", "infallible"),
        ("cudaStreamQuery cuStreamQuery cudaEventQuery cuEventQuery", "", "synchronizes"),
        ("cudaMemGetInfo cuMemGetInfo", "out out", "reports_memory"),
        ("cuCtxSetCurrent cuCtxPushCurrent cuCtxPopCurrent", "", "switches_context"),
        ("cudaDeviceReset cuDevicePrimaryCtxReset", "", "clears_context"),
        # The runtime and the frameworks ask these all the time. With a row, the native shim knows to leave them alone.
        ("cudaGetDevice cuCtxGetCurrent cuCtxGetDevice cuDeviceGet cuDeviceGetAttribute cuDeviceTotalMem", ""),
        ("cudaGetDeviceProperties cudaDeviceGetAttribute cudaPointerGetAttributes", ""),
        ("cuDeviceGetName cuDevicePrimaryCtxGetState", ""),
        ("cuDeviceGetDefaultMemPool cuDeviceGetUuid cuModuleGetLoadingMode cuLibraryGetKernel cuKernelGetName", ""),
        ("cuPointerGetAttribute cuPointerGetAttributes cuCtxGetId cuCtxGetApiVersion cuCtxGetFlags", ""),
        ("cuThreadExchangeStreamCaptureMode cuGraphGetNodes cuGraphExecUpdate", ""),
    ],
}

# What still works after a sticky error, since it does not use the context: the names after `cu` or `cuda`.
SURVIVES_STICKY = (
    r"Init|SetDevice$|GetDevice|DeviceGet(?!Limit|CacheConfig|StreamPriorityRange)|DeviceTotalMem|DeviceReset"
    r"|DevicePrimaryCtx|Ctx(Create|Destroy|(Get|Set|Push|Pop)Current|Get(Device|Flags|ApiVersion|Id))"
    r"|Graph(?!ics|Instantiate|Upload|Launch)|UserObject|Library(Load|Unload|GetKernel)|KernelGetName|PointerGet"
    r"|MemPool|Mem(AddressReserve|AddressFree|Create|Release|GetAllocation)|ThreadExchangeStreamCaptureMode|ModuleGetLoading"
)

# The driver calls behind a runtime function, where they are not just its name with `cu` for `cuda`.
BEHIND = {
    "cudaMalloc": "cuMemAlloc",
    "cudaMallocManaged": "cuMemAllocManaged",
    "cudaMallocPitch cudaMalloc3D": "cuMemAllocPitch",
    "cudaMallocAsync": "cuMemAllocAsync",
    "cudaMallocFromPoolAsync": "cuMemAllocFromPoolAsync",
    "cudaMallocArray cudaMalloc3DArray": "cuArrayCreate cuArray3DCreate",
    "cudaMallocMipmappedArray": "cuMipmappedArrayCreate",
    "cudaMallocHost cudaHostAlloc": "cuMemAllocHost cuMemHostAlloc",
    "cudaHostRegister": "cuMemHostRegister",
    "cudaHostUnregister": "cuMemHostUnregister",
    "cudaFree": "cuMemFree",
    "cudaFreeAsync": "cuMemFreeAsync",
    "cudaFreeHost": "cuMemFreeHost",
    "cudaFreeArray": "cuArrayDestroy",
    "cudaFreeMipmappedArray": "cuMipmappedArrayDestroy",
    "cudaStreamCreate cudaStreamCreateWithFlags": "cuStreamCreate cuStreamCreateWithPriority",
    "cudaEventCreateWithFlags": "cuEventCreate",
    "cudaGraphInstantiate": "cuGraphInstantiate cuGraphInstantiateWithFlags cuGraphInstantiateWithParams",
    "cudaCreateTextureObject": "cuTexObjectCreate",
    "cudaDestroyTextureObject": "cuTexObjectDestroy",
    "cudaCreateSurfaceObject": "cuSurfObjectCreate",
    "cudaDestroySurfaceObject": "cuSurfObjectDestroy",
    "cudaLaunchKernel cudaLaunchKernelExC": "cuLaunchKernel cuLaunchKernelEx",
    "cudaMemcpy cudaMemcpyToSymbol cudaMemcpyFromSymbol": "cuMemcpy cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD",
    "cudaMemcpyAsync": "cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync",
    "cudaMemcpy2D": "cuMemcpy2D cuMemcpy2DUnaligned",
    "cudaMemset": "cuMemsetD8",
    "cudaMemsetAsync": "cuMemsetD8Async",
    "cudaDeviceSynchronize": "cuCtxSynchronize cuCtxSynchronize_v2",
    "cudaSetDevice": "cuCtxSetCurrent",
    "cudaGetDeviceCount": "cuDeviceGetCount",
}
