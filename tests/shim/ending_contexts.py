"""Tests that reset the device, and so need a process of their own. test_contexts.py runs them."""

import os

import pytest
from both_shims import SHIMS, can_call_c_runtime
from calls import ok
from cuda.bindings import driver as cu

from faultcuda import inject
from faultcuda._catalog import bindings

RELAXED = cu.CUstreamCaptureMode(2)
PLAIN, STREAM_ORDERED, ELSEWHERE = 256, 512, 1024


@pytest.fixture(autouse=True)
def primary(cuda):
    """A reset leaves the primary context inactive."""
    context = ok(cuda.cuDevicePrimaryCtxRetain(0))
    ok(cuda.cuCtxSetCurrent(context))
    return context


@pytest.fixture(params=["runtime", "driver"])
def reset(request, cuda):
    if request.param == "driver":
        return lambda: ok(cuda.cuDevicePrimaryCtxReset(0))
    return lambda: ok((cuda if can_call_c_runtime() else SHIMS["python"]).cudaDeviceReset())


def sizes(watch):
    return sorted(each.size for each in watch.live() if each.resource == "memory")


def create_context(cuda):
    return cuda.cuCtxCreate(*[None] * (bindings.major_version() >= 13), 0, 0)


def test_stream_ordered_memory_survives_a_reset(cuda, watch, reset):
    ok(cuda.cuMemAlloc(PLAIN)), ok(cuda.cuMemAllocAsync(STREAM_ORDERED, 0)), ok(cuda.cuCtxSynchronize())
    reset()
    assert sizes(watch) == [STREAM_ORDERED]


def test_another_device_s_memory_survives_a_reset(cuda, watch, reset, primary):
    if ok(cuda.cuDeviceGetCount()) < 2:
        pytest.skip("needs two devices")
    ok(cuda.cuMemAlloc(PLAIN))
    ok(cuda.cuCtxSetCurrent(ok(cuda.cuDevicePrimaryCtxRetain(1))))
    ok(cuda.cuMemAlloc(ELSEWHERE))
    ok(cuda.cuCtxSetCurrent(primary))
    reset()
    assert sizes(watch) == [ELSEWHERE]


@pytest.mark.parametrize("is_current", [False, True])
def test_a_created_context_s_memory_survives_a_reset(cuda, watch, reset, primary, is_current, request):
    ok(cuda.cuMemAlloc(PLAIN))
    created = ok(create_context(cuda))
    ok(cuda.cuMemAlloc(ELSEWHERE))
    ok(cuda.cuCtxSetCurrent(created if is_current else primary))
    reset()
    does_nothing = is_current and request.node.callspec.params["reset"] == "runtime"
    assert sizes(watch) == [PLAIN] * does_nothing + [ELSEWHERE]
    ok(cuda.cuCtxDestroy(created))
    assert sizes(watch) == [PLAIN] * does_nothing


def test_stream_ordered_memory_survives_its_context(cuda, watch):
    created = ok(create_context(cuda))
    ok(cuda.cuMemAlloc(PLAIN)), ok(cuda.cuMemAllocAsync(STREAM_ORDERED, 0)), ok(cuda.cuCtxSynchronize())
    ok(cuda.cuCtxDestroy(created))
    assert sizes(watch) == [STREAM_ORDERED]


def test_a_release_that_is_not_the_primary_context_s_last_frees_nothing(cuda, watch):
    ok(cuda.cuDevicePrimaryCtxRetain(0)), ok(cuda.cuMemAlloc(PLAIN)), ok(cuda.cuDevicePrimaryCtxRelease(0))
    assert sizes(watch) == [PLAIN]


def test_a_reset_refunds_the_budget(cuda, reset):
    with inject(memory_limit=PLAIN):
        assert [cuda.cuMemAlloc(PLAIN)[0], cuda.cuMemAlloc(PLAIN)[0]] == [0, 2]
        reset()
        ok(cuda.cuCtxSetCurrent(ok(cuda.cuDevicePrimaryCtxRetain(0))))
        assert cuda.cuMemAlloc(PLAIN)[0] == 0


@pytest.mark.sim
def test_a_reset_ends_a_capture(cuda, watch, reset):
    ok(cuda.cuStreamBeginCapture(ok(cuda.cuStreamCreate(1)), RELAXED))
    reset()
    assert watch.close().open_captures == []


def test_no_context_can_be_created_after_a_sticky_error(cuda):
    with inject(sync="illegal_address"):
        assert cuda.cuCtxSynchronize() == (700,)
    assert [create_context(cuda)[0], cuda.cuDevicePrimaryCtxRetain(0)[0]] == [700, 0]


@pytest.mark.skipif("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM" not in os.environ, reason="needs the variable")
def test_stream_zero_can_be_the_per_thread_stream(watch):
    ok(cu.cuStreamBeginCapture(0, RELAXED))
    ok(cu.cuGraphDestroy(ok(cu.cuStreamEndCapture(2))))
    assert watch.close().open_captures == []
