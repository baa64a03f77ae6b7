"""Which of the rarer calls still work after a kernel's fault. probe_situations.py has the common ones."""

from harness import (
    D2D,
    MIB,
    c_function,
    cu,
    event,
    image,
    kernel,
    kernel_node,
    launch,
    ok,
    physical,
    pool_properties,
    probe,
    rt,
    see,
    struct,
    zeros,
)
from probe_graphs import memset, new_graph
from probe_memory import granted, mapped
from probe_situations import prepared


def calls_on_nodes():
    """Adding each kind of node, and reading and changing its parameters, in a graph and in its executable."""
    pointer, context, one = zeros(), ok(cu.cuCtxGetCurrent()), dict.fromkeys("xyz", 1)
    launched, host = kernel_node(kernel(), pointer), {"fn": c_function(lambda _: None)}
    in_memory = {"srcMemoryType": cu.CUmemorytype(2), "dstMemoryType": cu.CUmemorytype(2), "Height": 1, "Depth": 1}
    copy = struct(cu.CUDA_MEMCPY3D, srcDevice=pointer, dstDevice=pointer + 8, WidthInBytes=8, **in_memory)
    fill = struct(cu.CUDA_MEMSET_NODE_PARAMS, dst=pointer, elementSize=4, width=1, height=1)
    shape = {f"{part}__{axis}": size for part in ("gridDim", "blockDim") for axis, size in one.items()}
    runtime_launch = struct(
        rt.cudaKernelNodeParams, func=int(launched.func), kernelParams=launched.kernelParams, **shape
    )
    ends = {"srcPtr__ptr": pointer, "dstPtr__ptr": pointer + 8, "srcPtr__pitch": 8, "dstPtr__pitch": 8}
    runtime_copy = struct(rt.cudaMemcpy3DParms, extent__width=8, extent__height=1, extent__depth=1, kind=D2D, **ends)
    table = {}
    for api, prefix, kinds in (
        (cu, "cu", {"Kernel": [launched], "Memcpy": [copy, context], "Memset": [fill, context]}),
        (cu, "cu", {"Host": [struct(cu.CUDA_HOST_NODE_PARAMS, **host)]}),
        (rt, "cuda", {"Kernel": [runtime_launch], "Memcpy": [runtime_copy], "Memset": [memset(pointer)]}),
        (rt, "cuda", {"Host": [struct(rt.cudaHostNodeParams, **host)]}),
    ):
        for kind, given in kinds.items():
            graph, add = new_graph(), f"{prefix}GraphAdd{kind}Node"
            node = ok(getattr(api, add)(graph, None, 0, *given))
            table[add] = (new_graph(), None, 0, *given)
            table[f"{prefix}Graph{kind}NodeGetParams"] = (node,)
            table[f"{prefix}Graph{kind}NodeSetParams"] = (node, given[0])
            table[f"{prefix}GraphExec{kind}NodeSetParams"] = (ok(cu.cuGraphInstantiate(graph, 0)), node, *given)
    del table["cudaGraphKernelNodeGetParams"]  # It answers only for a kernel that the runtime has registered.
    allocation = struct(rt.cudaMemAllocNodeParams, poolProps=pool_properties(), bytesize=64)
    return table | {
        "cudaGraphAddMemcpyNode1D": (new_graph(), None, 0, pointer, pointer + 8, 8, D2D),
        "cudaGraphAddEventRecordNode": (new_graph(), None, 0, event()),
        "cudaGraphAddEventWaitNode": (new_graph(), None, 0, event()),
        "cudaGraphAddChildGraphNode": (new_graph(), None, 0, new_graph()),
        "cudaGraphAddMemAllocNode": (new_graph(), None, 0, allocation),
    }


def calls():
    function, pointer, graph = kernel(), zeros(), ok(cu.cuGraphCreate(0))
    node = ok(cu.cuGraphAddKernelNode(graph, None, 0, kernel_node(function, pointer)))
    executable, pool = ok(cu.cuGraphInstantiate(graph, 0)), ok(cu.cuDeviceGetDefaultMemPool(0))
    library = ok(cu.cuLibraryLoadData(image(), None, None, 0, None, None, 0))
    found, block = ok(cu.cuLibraryGetKernel(library, b"put")), mapped()
    reserved, physical_block = ok(cu.cuMemAddressReserve(2 * MIB, 0, 0, 0)), ok(cu.cuMemCreate(2 * MIB, physical(), 0))
    place, pinned, priority = granted(3)[0].location, cu.CUmemAllocationType(1), cu.CUkernelNodeAttrID(8)
    runtime_place, runtime_pinned = (
        struct(rt.cudaMemLocation, type=rt.cudaMemLocationType(1)),
        rt.cudaMemAllocationType(1),
    )
    runtime_access = struct(rt.cudaMemAccessDesc, location=runtime_place, flags=rt.cudaMemAccessFlags(3))
    runtime_priority = rt.cudaKernelNodeAttrID(8)
    table = calls_on_nodes() | {
        "cuDeviceCanAccessPeer": (0, 0),
        "cuDeviceComputeCapability": (0,),
        "cuDeviceGraphMemTrim": (0,),
        "cuDeviceGetGraphMemAttribute": (0, cu.CUgraphMem_attribute(1)),
        "cuDeviceSetGraphMemAttribute": (0, cu.CUgraphMem_attribute(1), cu.cuuint64_t(0)),
        "cuDeviceSetMemPool": (0, pool),
        "cuDeviceGetMemPool": (0,),
        "cuFuncGetParamInfo": (function, 0),
        "cuKernelGetAttribute": (cu.CUfunction_attribute(0), found, 0),
        "cuKernelSetAttribute": (cu.CUfunction_attribute(8), 1024, found, 0),
        "cuKernelSetCacheConfig": (found, cu.CUfunc_cache(0), 0),
        "cuKernelGetLibrary": (found,),
        "cuKernelGetName": (found,),
        "cuKernelGetParamInfo": (found, 0),
        "cuKernelGetFunction": (found,),
        "cuLibraryEnumerateKernels": (1, library),
        "cuLibraryGetKernelCount": (library,),
        "cuMemMap": (reserved, 2 * MIB, 0, physical_block, 0),
        "cuMemGetAccess": (place, block),
        "cuMemSetAccess": (block, 2 * MIB, granted(3), 1),
        "cuMemRetainAllocationHandle": (block,),
        "cuMemUnmap": (mapped(), 2 * MIB),
        "cuMemAddressFree": (ok(cu.cuMemAddressReserve(2 * MIB, 0, 0, 0)), 2 * MIB),
        "cuMemGetDefaultMemPool": (place, pinned),
        "cuMemGetMemPool": (place, pinned),
        "cuMemSetMemPool": (place, pinned, pool),
        "cuMemPoolGetAccess": (pool, place),
        "cuMemPoolSetAccess": (pool, granted(3), 1),
        "cuPointerSetAttribute": (1, cu.CUpointer_attribute(6), pointer),
        "cuGraphExecGetFlags": (executable,),
        "cuGraphKernelNodeGetAttribute": (node, priority),
        "cuGraphKernelNodeSetAttribute": (node, priority, cu.CUkernelNodeAttrValue()),
        "cuGraphNodeGetEnabled": (executable, node),
        "cuGraphNodeSetEnabled": (executable, node, 0),
        "cuCtxGetId": (ok(cu.cuCtxGetCurrent()),),
        "cuCtxGetSharedMemConfig": (),
        "cuCtxSetFlags": (0,),
        "cudaChooseDevice": (rt.cudaDeviceProp(),),
        "cudaDeviceCanAccessPeer": (0, 0),
        "cudaDeviceGetSharedMemConfig": (),
        "cudaDeviceGraphMemTrim": (0,),
        "cudaDeviceSetGraphMemAttribute": (0, rt.cudaGraphMemAttributeType(1), cu.cuuint64_t(0)),
        "cudaDeviceSetMemPool": (0, pool),
        "cudaGetDeviceFlags": (),
        "cudaSetDeviceFlags": (0,),
        "cudaKernelSetAttributeForDevice": (int(found), rt.cudaFuncAttribute(8), 1024, 0),
        "cudaLibraryEnumerateKernels": (1, int(library)),
        "cudaMemGetDefaultMemPool": (runtime_place, runtime_pinned),
        "cudaMemGetMemPool": (runtime_place, runtime_pinned),
        "cudaMemSetMemPool": (runtime_place, runtime_pinned, pool),
        "cudaMemPoolGetAccess": (pool, runtime_place),
        "cudaMemPoolSetAccess": (pool, [runtime_access], 1),
        "cudaGraphExecGetFlags": (executable,),
        "cudaGraphKernelNodeGetAttribute": (node, runtime_priority),
        "cudaGraphKernelNodeSetAttribute": (node, runtime_priority, rt.cudaKernelNodeAttrValue()),
        "cudaGraphNodeGetEnabled": (executable, node),
        "cudaGraphNodeSetEnabled": (executable, node, 0),
        "cudaMallocManaged nothing": (0, 1),
        "cudaMallocPitch nothing": (0, 0),
        "cudaMalloc3D nothing": (rt.cudaExtent(),),
        "cudaMemset2D nothing": (pointer, 512, 0, 0, 0),
        "cudaMemcpy2D nothing": (pointer, 512, pointer, 512, 0, 0, D2D),
        "cudaMemcpyPeer nothing": (pointer, 0, pointer, 0, 0),
        "cuCtxCreate": (None, 0, 0),  # It is last, since it makes another context current.
    }
    return prepared(table)


@probe
def rare_calls_when_all_is_well():
    for name, call in calls().items():
        see(call(), name)


@probe
def rare_calls_after_a_fault():
    table = calls()
    launch(kernel(), 0)
    rt.cudaDeviceSynchronize()
    for name, call in table.items():
        see(call(), name)
