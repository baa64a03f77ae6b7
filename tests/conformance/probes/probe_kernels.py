"""Modules, libraries, launches and the faults of kernels."""

import ctypes
import re
import tempfile

import numpy as np
from harness import (
    D2H,
    H2H,
    MIB,
    arguments,
    blocked,
    c_function,
    cu,
    event,
    image,
    kernel,
    launch,
    module,
    ok,
    on_thread,
    pageable,
    probe,
    read,
    rt,
    see,
    see_all,
    stream,
    struct,
    zeros,
)

MAX_DYNAMIC_SHARED = cu.CUfunction_attribute(8)


def library(data):
    return cu.cuLibraryLoadData(data, None, None, 0, None, None, 0)


def images():
    ptx, cubin = image(), image("sm_90")
    return {
        "ptx": ptx,
        "cubin": cubin,
        "another cubin": image("sm_75"),
        "empty": b"\0",
        "garbage": b"not an image\0",
        "comment": b"// nothing\n\0",
        "version only": b".version 7.0\n\0",
        "no kernels": b".version 7.0\n.target sm_75\n.address_size 64\n\0",
        "truncated": ptx[: ptx.index(b"st.global")] + b"\0",
        "unknown instruction": ptx.replace(b"st.global", b"frobnicate"),
        "future version": re.sub(rb"\.version \S+", b".version 99.0", ptx),
        "newer target": ptx.replace(b"sm_75", b"sm_100"),
        "specific target": ptx.replace(b"sm_75", b"sm_90a"),
        "no target": ptx.replace(b".target sm_75", b""),
        "not a cubin": b"\x7fELF" + bytes(4096),
    }.items()


@probe
def loading_modules():
    ok(rt.cudaFree(0))
    for name, data in images():
        see(cu.cuModuleLoadData(data), name)
    see(cu.cuModuleLoad(b"/no/such/file.ptx"))
    with tempfile.NamedTemporaryFile() as file:
        file.write(image())
        file.flush()
        see(cu.cuModuleLoad(file.name.encode()))
    log, options = bytearray(256), [cu.CUjit_option(5), cu.CUjit_option(6)]
    see(cu.cuModuleLoadDataEx(dict(images())["truncated"], 2, options, [log, len(log)]))
    see(log[0] != 0)


@probe
def loading_libraries():
    pointer = zeros()
    for name, data in images():
        if (handle := see(library(data), name)) and (found := see(cu.cuLibraryGetKernel(handle, b"put"), name)):
            see(launch(int(found), pointer), name)
    see(cu.cuLibraryLoadFromFile(b"/no/such/file.ptx", None, None, 0, None, None, 0))


@probe
def kernels_of_libraries():
    ok(cu.cuInit(0))
    handle = see(library(image()))
    found = see(cu.cuLibraryGetKernel(handle, b"count"))
    see(cu.cuLibraryGetKernel(handle, b"absent"))
    see_all(cu.cuKernelGetName(found))
    see_all(cu.cuKernelGetParamInfo(found, 1))
    see_all(cu.cuLibraryGetKernelCount(handle))
    see(cu.cuKernelGetFunction(found))
    see(cu.cuLibraryGetModule(handle))
    see(cu.cuKernelSetAttribute(MAX_DYNAMIC_SHARED, 100_000, found, 0))
    pointer = zeros()
    see(launch(int(found), pointer, 1, shared=100_000))
    see(launch(see(cu.cuKernelGetFunction(found)), pointer, 1))
    see([read(pointer), read(see(cu.cuLibraryGetGlobal(handle, b"counter")))])
    see(cu.cuLibraryGetManaged(handle, b"counter"))
    see_all(cu.cuFuncGetName(int(found)))
    see(cu.cuFuncGetAttribute(MAX_DYNAMIC_SHARED, int(found)))
    see(cu.cuFuncSetAttribute(int(found), MAX_DYNAMIC_SHARED, 8))
    see(rt.cudaFuncGetAttributes(int(found)))
    see(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(int(found), 32, 0))
    see(cu.cuModuleUnload(see(cu.cuLibraryGetModule(handle))))
    see(cu.cuLibraryUnload(handle))


@probe
def variables_of_modules():
    first, second, pointer = module(), module(), zeros()
    see(cu.cuModuleGetGlobal(first, b"table")[2])
    see(cu.cuModuleGetGlobal(first, b"absent"))
    see(cu.cuModuleGetGlobal(first, b"put"))
    see(cu.cuModuleGetFunction(first, b""))
    see_all(cu.cuModuleGetFunctionCount(first))
    see(cu.cuMemsetD32(ok(cu.cuModuleGetGlobal(first, b"table")), 100, 4))
    for handle in first, second:
        see(launch(ok(cu.cuModuleGetFunction(handle, b"count")), pointer, 2))
        see([read(pointer), read(ok(cu.cuModuleGetGlobal(handle, b"counter")))])
    see(cu.cuModuleUnload(first))
    see(cu.cuModuleUnload(first))


@probe
def limits_of_launches():
    function, pointer = kernel("stop"), zeros()
    for block in (1024, 1, 1), (1025, 1, 1), (1, 1024, 1), (1, 1, 64), (1, 1, 65), (32, 32, 2), (0, 1, 1), (1, 1, 0):
        see(launch(function, pointer, 0, block=block), block)
    for grid in (1, 65535, 1), (1, 65536, 1), (1, 1, 65536), (2**31, 1, 1), (1, 0, 1):
        see(launch(function, pointer, 0, grid=grid), grid)
    for threads in 64, 65:
        see(launch(kernel("narrow"), pointer, block=(threads, 1, 1)), threads)
    see(rt.cudaDeviceSynchronize())


@probe
def shared_memory_needs_opting_in():
    function, pointer = kernel("tiled"), zeros()
    for size in 45056, 45057:
        see(launch(function, pointer, 0, shared=size), size)
    for size in -1, 228353, 228352, 100_000:
        see(cu.cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, size), size)
    for size in 100_000, 100_001:
        see(launch(function, pointer, 0, shared=size), size)
    for which, value in (0, 64), (9, 50), (9, 101):
        see(cu.cuFuncSetAttribute(function, cu.CUfunction_attribute(which), value), (which, value))
    see(rt.cudaDeviceSynchronize())


@probe
def attributes_and_occupancy():
    for name in "put", "narrow", "tiled":
        function = kernel(name)
        see([ok(cu.cuFuncGetAttribute(cu.CUfunction_attribute(which), function)) for which in (0, 1, 2, 3, 5, 6, 8, 9)])
        for threads, shared in (32, 0), (100, 0), (1024, 0), (64, 20000), (64, 60000), (2048, 0), (0, 0):
            see_all(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared), (name, threads, shared))
        for limit in 0, 200:
            see_all(cu.cuOccupancyMaxPotentialBlockSize(function, None, 0, limit), (name, limit))
        see_all(cu.cuOccupancyAvailableDynamicSMemPerBlock(function, 8, 64), name)
    see([list(cu.cuFuncGetParamInfo(function, index)) for index in range(3)])
    see(rt.cudaFuncGetAttributes(int(function)))


@probe
def ways_to_pass_arguments():
    function, pointer, one = kernel("add"), zeros(), (1, 1, 1, 1, 1, 1, 0, 0)
    see(cu.cuLaunchKernel(function, *one, ((pointer, 1), (ctypes.c_void_p, ctypes.c_int)), 0))
    see(cu.cuLaunchKernel(function, *one, ((cu.CUdeviceptr(pointer), ctypes.c_int(2)), (None, ctypes.c_int)), 0))
    packed, size = np.array([pointer, 4], np.uint64), np.array([12], np.uint64)
    extra = np.array([1, packed.ctypes.data, 2, size.ctypes.data, 0], np.uint64)
    see(cu.cuLaunchKernel(function, *one, 0, extra.ctypes.data))
    see(cu.cuLaunchKernel(function, *one, np.array([packed.ctypes.data, packed.ctypes.data + 8]), 0))
    see(cu.cuLaunchKernel(function, *one, arguments(pointer), extra.ctypes.data))
    see(cu.cuLaunchKernel(function, *one, 0, 0))
    see(cu.cuLaunchKernel(kernel("idle"), *one, None, 0))
    see(read(pointer))
    for size[0] in 8, 16, 5000:
        see(cu.cuLaunchKernel(function, *one, 0, extra.ctypes.data), size[0])


@probe
def configured_and_cooperative_launches():
    function, pointer = kernel("narrow"), zeros()
    shape = dict.fromkeys([f"{part}Dim{axis}" for part in ("grid", "block") for axis in "XYZ"], 1)
    together = struct(cu.CUlaunchAttribute, id=cu.CUlaunchAttributeID(2), value__cooperative=1)
    for name, fields in {
        "plain": {},
        "no threads": {"blockDimX": 0},
        "cooperative": {"attrs": [together], "numAttrs": 1},
        "too large": {"attrs": [together], "numAttrs": 1, "gridDimX": 100_000},
    }.items():
        see(cu.cuLaunchKernelEx(struct(cu.CUlaunchConfig, **shape | fields), function, arguments(pointer), 0), name)
    for blocks in 4224, 4225:
        see(cu.cuLaunchCooperativeKernel(function, blocks, 1, 1, 32, 1, 1, 0, 0, arguments(pointer)), blocks)
    see(read(pointer))


@probe
def linking_one_image():
    pointer = zeros()
    link = see(cu.cuLinkCreate(0, None, None))
    see(cu.cuLinkAddData(link, cu.CUjitInputType(1), image(), len(image()), b"probe", 0, None, None))
    handle = see(cu.cuModuleLoadData(see(cu.cuLinkComplete(link))))
    see(cu.cuLinkDestroy(link))
    see(launch(ok(cu.cuModuleGetFunction(handle, b"put")), pointer))
    see(read(pointer))


@probe
def a_misaligned_store():
    see(launch(kernel(), zeros() + 1))
    see(rt.cudaStreamSynchronize(0))
    see(rt.cudaMalloc(8))


@probe
def a_failed_assertion():
    see(launch(kernel("demand"), 0))
    see(cu.cuCtxSynchronize())
    see(rt.cudaGetLastError())
    see(rt.cudaMalloc(8))


@probe
def a_store_after_a_free():
    function, pointer = kernel(), zeros(64 * MIB)
    ok(rt.cudaFree(pointer))
    see(launch(function, pointer))
    see(rt.cudaMemcpy(pageable(), pageable(), 8, H2H))


@probe
def a_fault_surfaces_in_a_copy():
    function, pointer = kernel(), zeros()
    see(launch(function, pointer + (1 << 36)))
    see(rt.cudaPeekAtLastError())
    see(rt.cudaMemcpy(pageable(), pointer, 8, D2H))
    on_thread(lambda: see([rt.cudaPeekAtLastError()[0], rt.cudaMalloc(8)[0], rt.cudaGetLastError()[0]]))


@probe
def a_fault_surfaces_in_a_free():
    function, pointer = kernel(), zeros(4 * MIB)
    see(launch(function, 0))
    see(rt.cudaFree(pointer))


@probe
def a_fault_surfaces_in_an_event():
    function, marker, handle, calls = kernel(), event(), stream(), []
    with blocked(handle):
        see(rt.cudaEventRecord(marker, handle))
    see(rt.cudaEventSynchronize(marker))
    ok(launch(function, zeros()))
    with blocked(handle):
        see(launch(function, 0, stream=handle))
        see(rt.cudaLaunchHostFunc(handle, c_function(calls.append), 1))
        see(rt.cudaEventRecord(marker, handle))
    see(rt.cudaEventSynchronize(marker))
    see(calls)
