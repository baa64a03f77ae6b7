"""Transfers through the driver, each with its wait or without."""

import ctypes
import time

import pytest
from cuda.bindings import driver as cu

from faultcuda import inject

SIZE = 256


def ok(result):
    assert not result[0]
    return result[-1]


@pytest.fixture
def parts():
    ok(cu.cuInit(0))
    ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    stream, pinned, device = ok(cu.cuStreamCreate(1)), ok(cu.cuMemAllocHost(SIZE)), ok(cu.cuMemAlloc(SIZE))
    ok(cu.cuMemsetD8(device, 5, SIZE))
    ok(cu.cuCtxSynchronize())
    ctypes.memset(pinned, 1, SIZE)
    yield stream, pinned, device
    ok(cu.cuStreamSynchronize(stream))
    cu.cuMemFree(device), cu.cuMemFreeHost(pinned), cu.cuStreamDestroy(stream)


@inject(streams="late")
@pytest.mark.parametrize("waits", [False, True])
def test_refill(parts, waits):
    stream, pinned, device = parts
    ok(cu.cuMemcpyHtoDAsync(device, pinned, SIZE, stream))  # uploaded
    if waits:
        ok(cu.cuStreamSynchronize(stream))
    ctypes.memset(pinned, 2, SIZE)
    ok(cu.cuStreamSynchronize(stream))  # finished
    ok(cu.cuMemcpyDtoH(pinned, device, SIZE))
    assert ctypes.string_at(pinned, 1) == b"\1"


@inject(streams="late")
@pytest.mark.parametrize("waits", [False, True])
def test_read(parts, waits):
    stream, pinned, device = parts
    ok(cu.cuMemcpyDtoHAsync(pinned, device, SIZE, stream))  # downloaded
    if waits:
        ok(cu.cuStreamSynchronize(stream))
    time.sleep(0.002)  # A hold that took the GIL now would keep this thread back too.
    assert ctypes.string_at(pinned, 1) == b"\5"  # read


@inject(streams="late")
def test_a_wait_that_keeps_the_gil(parts):
    stream, _, device = parts
    wait = ctypes.PyDLL("libcuda.so.1").cuStreamSynchronize
    for _ in range(4):
        ok(cu.cuMemsetD8Async(device, 1, SIZE, stream))
        assert wait(ctypes.c_void_p(int(stream))) == 0


@inject(streams="late")
def test_nothing_of_a_hold_shows(parts, faultcuda):
    stream, _, device = parts
    before = len(faultcuda.calls)
    ok(cu.cuMemsetD8Async(device, 1, SIZE, stream))
    assert [call.function for call in faultcuda.calls][before:] == ["cuMemsetD8Async"]
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    ok(cu.cuMemsetD8Async(device, 1, SIZE, stream))
    graph = ok(cu.cuStreamEndCapture(stream))
    assert ok(cu.cuGraphGetNodes(graph, 0)) == 1
    ok(cu.cuGraphDestroy(graph))
