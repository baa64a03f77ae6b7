"""Older and rarer calls that published programs still make."""

import numpy as np
from harness import (
    ANY,
    D2D,
    D2H,
    H2D,
    blocked,
    channel,
    cu,
    event,
    kernel,
    launch,
    newest,
    ok,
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

HEADER = ".version 7.0\n.target sm_75\n.address_size 64\n"
# Each part has a private `base` and a weak `twice`.
COMMON = """
.global .u32 base = %d;
.weak .func (.param .b32 r) twice(.param .b32 a) {
  .reg .b32 x; ld.param.b32 x, [a]; add.s32 x, x, x; st.param.b32 [r], x; ret;
}
"""
CALLER = """
.extern .func (.param .b32 r) helper(.param .b32 a);
.extern .global .u32 common;
.visible .entry put(.param .u64 p, .param .u32 v) {
  .reg .b64 to; .reg .b32 x, y; .param .b32 a; .param .b32 r;
  ld.param.u64 to, [p]; ld.param.u32 x, [v]; st.param.b32 [a], x; call (r), helper, (a); ld.param.b32 x, [r];
  ld.global.u32 y, [base]; add.s32 x, x, y; ld.global.u32 y, [common]; add.s32 x, x, y; st.global.u32 [to], x; ret;
}
"""
HELPER = """
.visible .global .u32 common = 50000;
.visible .func (.param .b32 r) helper(.param .b32 a) {
  .reg .b32 x, y; .param .b32 b; .param .b32 s;
  ld.param.b32 x, [a]; st.param.b32 [b], x; call (s), twice, (b); ld.param.b32 x, [s];
  ld.global.u32 y, [base]; add.s32 x, x, y; st.param.b32 [r], x; ret;
}
"""


@probe
def linking_several_parts():
    pointer = zeros()
    caller, helper = HEADER + COMMON % 100 + CALLER, HEADER + COMMON % 2000 + HELPER
    cases = {"both": [caller, helper], "reversed": [helper, caller], "one": [caller], "twice": [caller, helper, helper]}
    for case, parts in cases.items():
        link = ok(cu.cuLinkCreate(0, None, None))
        for part in (text.encode() + b"\0" for text in parts):
            see(cu.cuLinkAddData(link, cu.CUjitInputType(1), part, len(part), b"part", 0, None, None), case)
        if linked := see(cu.cuLinkComplete(link), case):
            ok(launch(ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(linked)), b"put")), pointer))
            see(read(pointer), case)
    see(cu.cuModuleLoadData(caller.encode() + b"\0"))


@probe
def copies_that_run_on_through_an_array_s_rows():
    device = zeros()
    first, second = (ok(rt.cudaMallocArray(channel(8, kind=1), width, 4, 0)) for width in (8, 6))

    def contents(array, size):
        out = np.zeros(size, np.uint8)
        ok(rt.cudaMemcpyFromArray(out, array, 0, 0, size, D2H))
        return out.tolist()

    see(rt.cudaMemcpyToArray(first, 0, 0, pageable(), 32, H2D))
    see(rt.cudaMemcpyToArray(second, 0, 0, device, 24, D2D))
    see(rt.cudaMemcpyToArrayAsync(first, 6, 1, pageable() + 100, 5, ANY, 0))
    see(contents(first, 32))
    see(rt.cudaMemcpyArrayToArray(second, 2, 0, first, 4, 1, 9, D2D))
    see(rt.cudaMemcpy2DArrayToArray(second, 1, 2, first, 0, 0, 3, 2, D2D))
    see(contents(second, 24))
    see(rt.cudaMemcpyFromArrayAsync(device, first, 4, 0, 8, D2D, 0))
    see(read(device, 8, np.uint8))
    see(rt.cudaMemcpyToArray(first, 1, 0, pageable(), 32, H2D))
    see(rt.cudaMemcpyToArray(first, 0, 0, pageable(), 8, D2H))
    see(rt.cudaMemcpy2DArrayToArray(second, 4, 0, first, 0, 0, 3, 2, D2D))
    see(rt.cudaMemcpy2DArrayToArray(second, 0, 0, first, 0, 0, 3, 2, H2D))
    see(cu.cuMemcpyDtoA(int(first), 0, device, 4))
    see(cu.cuMemcpyAtoA(int(second), 1, int(first), 0, 4))
    see(cu.cuMemcpyAtoD(device, int(second), 0, 6))
    see(read(device, 8, np.uint8))


@probe
def a_texture_describes_its_sampling():
    array = ok(rt.cudaMallocArray(channel(32), 8, 8, 0))
    modes = [rt.cudaTextureAddressMode(mode) for mode in (1, 2, 3)]
    sampling = struct(rt.cudaTextureDesc, addressMode=modes, filterMode=rt.cudaTextureFilterMode(1), normalizedCoords=1)
    resource = struct(rt.cudaResourceDesc, resType=rt.cudaResourceType(0), res__array__array=array)
    texture = ok(rt.cudaCreateTextureObject(resource, sampling, None))
    found = see(rt.cudaGetTextureObjectTextureDesc(texture))
    see([found.addressMode, found.filterMode, found.normalizedCoords, found.readMode, found.sRGB])
    found = see(cu.cuTexObjectGetTextureDesc(int(texture)))
    see([found.addressMode, found.filterMode, found.flags])


@probe
def marks_on_managed_memory():
    pointer, synchronous = ok(rt.cudaMallocManaged(4096, 1)), cu.CUpointer_attribute(6)
    see_all(cu.cuPointerGetAttribute(synchronous, pointer))
    for value in True, False:
        ok(cu.cuPointerSetAttribute(value, synchronous, pointer))
        see_all(cu.cuPointerGetAttribute(synchronous, pointer), value)
    for kind in 2, 1:
        location = struct(rt.cudaMemLocation, type=rt.cudaMemLocationType(kind))
        ok(newest("cudaMemAdvise")(pointer, 4096, rt.cudaMemoryAdvise(5), location))
    see_all(rt.cudaMemRangeGetAttribute(12, rt.cudaMemRangeAttribute(3), pointer, 4096))


@probe
def banks_of_shared_memory():
    see_all(rt.cudaDeviceGetSharedMemConfig())
    see(rt.cudaDeviceSetSharedMemConfig(rt.cudaSharedMemConfig(2)))
    see_all(cu.cuCtxGetSharedMemConfig())
    see(cu.cuCtxSetSharedMemConfig(7))
    see(cu.cuFuncSetSharedMemConfig(kernel(), cu.CUsharedconfig(2)))


@probe
def an_event_for_a_whole_context():
    busy, marker = stream(1), event()
    context = ok(cu.cuCtxGetCurrent())
    with blocked(busy):
        see(cu.cuCtxRecordEvent(context, marker))
        see(cu.cuEventQuery(marker))
    see(cu.cuEventSynchronize(marker))
