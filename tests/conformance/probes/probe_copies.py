"""Copies and memsets."""

import numpy as np
from harness import (
    ANY,
    D2D,
    D2H,
    H2D,
    H2H,
    MIB,
    blocked,
    channel,
    cu,
    host_int,
    ok,
    pageable,
    probe,
    read,
    rt,
    see,
    stream,
    struct,
    zeros,
)


@probe
def directions_that_do_not_match_the_pointers():
    places = {"device": zeros(), "pageable": pageable(), "pinned": ok(rt.cudaMallocHost(64))}
    places["managed"] = ok(rt.cudaMallocManaged(64, 1))
    for target, to in places.items():
        for source, start in places.items():
            kinds = (H2D, D2H, D2D, ANY)
            see([rt.cudaMemcpy(to, start + 8, 8, kind)[0] for kind in kinds], (target, source))
            copies = (cu.cuMemcpyHtoD, cu.cuMemcpyDtoH, cu.cuMemcpyDtoD, cu.cuMemcpy)
            see([copy(to, start + 8, 8)[0] for copy in copies], (target, source))
    see(rt.cudaMemcpy(places["pageable"], places["pinned"], 8, H2H))
    see(rt.cudaMemcpy(places["device"], places["pinned"], 8, 77))
    see(rt.cudaMemcpy(places["device"], places["pinned"], 0, 77))
    see(rt.cudaMemcpy(places["device"], places["pinned"], 8, H2H))


@probe
def copies_out_of_bounds():
    device, pinned, freed = zeros(1000), ok(rt.cudaMallocHost(1000)), zeros(4 * MIB)
    ok(rt.cudaFree(freed))
    for size in 1000, 1001, 1024:
        see(rt.cudaMemcpy(device, pageable(), size, H2D), size)
        see(rt.cudaMemcpyAsync(pageable(), device, size, D2H, 0), size)
        see(rt.cudaMemcpy(zeros(), pinned, size, H2D), size)
        see(rt.cudaMemcpy(zeros(), device, size, D2D), size)
        see(rt.cudaMemset(device, 0, size), size)
    see(rt.cudaMemcpy(device + 996, pageable(), 8, H2D))
    see(rt.cudaMemcpy(freed, pageable(), 8, H2D))
    see(rt.cudaMemcpy(pageable(), freed, 8, D2H))
    see(rt.cudaMemset(freed, 0, 8))
    see(rt.cudaMemcpy(device, pageable(), 2**64 - 1, H2D))
    see(rt.cudaDeviceSynchronize())


@probe
def copies_with_null():
    device = zeros()
    see(rt.cudaMemcpy(device, 0, 8, H2D))
    see(rt.cudaMemcpy(0, device, 8, D2H))
    see(rt.cudaMemcpy(pageable(), 0, 8, D2H))
    see(rt.cudaMemcpyAsync(0, device, 8, ANY, 0))
    see(cu.cuMemcpyHtoD(device, 0, 8))
    see(cu.cuMemcpyDtoH(0, device, 8))
    see(cu.cuMemcpyHtoD(0, 0, 0))
    see(rt.cudaMemset(0, 0, 0))
    see(rt.cudaMemset(0, 0, 8))
    see(cu.cuMemsetD8(0, 0, 0))
    see(rt.cudaMemcpy(0, pageable(), 8, H2H))


@probe
def memsets():
    device = zeros()
    see(rt.cudaMemset(device, 0x1FF, 2))
    see(cu.cuMemsetD16(device + 2, 0x0102, 1))
    see(cu.cuMemsetD32(device + 4, 0x03040506, 1))
    see(read(device, 9, np.uint8))
    see(cu.cuMemsetD16(device + 1, 0, 1))
    see(cu.cuMemsetD32(device + 2, 0, 1))
    see(cu.cuMemsetD32(device, 0, 257))
    see(rt.cudaMemset(pageable(), 0, 8))
    see(rt.cudaMemset(pinned := ok(rt.cudaMallocHost(8)), 1, 8))
    see(host_int(pinned).value)
    see(rt.cudaMemset2D(device, 4, 7, 2, 3))
    see(read(device, 12, np.uint8))
    see(rt.cudaMemset2D(device, 4, 7, 8, 3))
    see(rt.cudaMemset2D(device, 4, 7, 8, 1))
    see(rt.cudaMemset2D(device, 512, 7, 8, 3))
    see(rt.cudaMemset2D(device, 0, 7, 0, 3))
    see(cu.cuMemsetD2D32(device, 6, 7, 1, 2))
    see(rt.cudaMemset3D(rt.make_cudaPitchedPtr(device, 4, 4, 2), 9, rt.make_cudaExtent(1, 1, 2)))
    see(read(device, 12, np.uint8))


@probe
def copies_in_two_dimensions():
    device, host = zeros(), pageable()
    see(rt.cudaMemcpy2D(device, 4, host, 8, 3, 2, H2D))
    see(read(device, 8, np.uint8))
    for to, start, width, height in (
        (2, 8, 3, 2),
        (8, 2, 3, 2),
        (2, 2, 3, 1),
        (0, 0, 0, 2),
        (0, 0, 3, 0),
        (512, 8, 3, 3),
    ):
        see(rt.cudaMemcpy2D(device, to, host, start, width, height, H2D), (to, start, width, height))
    see(rt.cudaMemcpy2D(device, 1020, host, 8, 4, 2, H2D))
    see(rt.cudaMemcpy2DAsync(device, 4, host, 8, 3, 2, 77, 0))
    sides = {"srcMemoryType": cu.CUmemorytype(1), "srcHost": host, "dstMemoryType": cu.CUmemorytype(2)}
    box = sides | {"dstDevice": device, "srcPitch": 8, "dstPitch": 4, "WidthInBytes": 2, "Height": 2}
    for change in {"srcXInBytes": 1, "srcY": 2}, {"dstPitch": 1}, {"dstPitch": 0}, {"dstXInBytes": 3}, {"Height": 0}:
        see(cu.cuMemcpy2D(struct(cu.CUDA_MEMCPY2D, **box | change)), change)
    see(read(device, 8, np.uint8))
    see(cu.cuMemcpy2D(cu.CUDA_MEMCPY2D()))


@probe
def copies_in_three_dimensions():
    device, host = zeros(), pageable()
    box = {"srcPtr": rt.make_cudaPitchedPtr(host, 8, 8, 4), "dstPtr": rt.make_cudaPitchedPtr(device, 2, 2, 2)}
    box |= {"extent": rt.make_cudaExtent(2, 2, 2), "kind": H2D}
    changes = {"srcPos__z": 1}, {"extent__width": 3}, {"extent__height": 3}, {"extent__depth": 0}, {"dstPtr__ptr": 0}
    for change in *changes, {"extent__depth": 999}:
        see(rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, **box | change)), change)
    see(read(device, 8, np.uint8))
    array = ok(rt.cudaMalloc3DArray(channel(16, kind=1), rt.make_cudaExtent(2, 2, 2), 0))
    see(rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, **box, dstArray=array)))
    see(rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, **box, dstArray=array, dstPtr__ptr=0)))
    back = {"dstPtr": rt.make_cudaPitchedPtr(device, 4, 4, 2), "extent": box["extent"], "kind": D2D}
    see(rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, **back, srcArray=array)))
    see(read(device, 16, np.uint8))
    see(rt.cudaMemcpy3D(None))


@probe
def copies_to_peers():
    device = zeros()
    see(rt.cudaMemcpyPeer(device, 0, device + 8, 0, 8))
    see(rt.cudaMemcpyPeer(device, 99, device + 8, 0, 8))
    see(rt.cudaMemcpyPeerAsync(device, 0, device + 8, 99, 8, 0))
    see(rt.cudaMemcpyPeer(device, 99, device + 8, 0, 0))


@probe
def pinned_copies_keep_stream_order():
    handle, device, pinned = stream(), zeros(), ok(rt.cudaMallocHost(8))
    host_int(pinned).value, host_int(pinned + 4).value = 1, 0
    with blocked(handle):
        see(rt.cudaMemcpyAsync(device, pinned, 4, H2D, handle))
        see(rt.cudaMemcpyAsync(pinned + 4, device, 4, D2H, handle))
        host_int(pinned).value = 2
        see(host_int(pinned + 4).value)
    see(rt.cudaStreamSynchronize(handle))
    see(host_int(pinned + 4).value)


@probe
def a_pageable_source_is_taken_at_once():
    handle, device, host = stream(), zeros(), pageable()
    host_int(host).value = 1
    with blocked(handle):
        see(rt.cudaMemcpyAsync(device, host, 4, H2D, handle))
        host_int(host).value = 2
    see(rt.cudaMemcpyAsync(host + 4, device, 4, D2H, handle))
    see(host_int(host + 4).value)
