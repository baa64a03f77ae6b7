"""The owners under injected faults. faultcuda fails any of these tests that leaks or whose destructor raises."""

import atexit
import builtins
import sys
import threading
import time

import numpy as np
import pytest
from cuda.bindings import runtime

from faultcuda import inject
from faultcuda.raii import (
    CommandEncoder,
    CudaError,
    DeviceBuffer,
    Event,
    Graph,
    GraphExec,
    LaunchError,
    PinnedBuffer,
    Stream,
    launch,
)

OWNERS = {
    "Stream": Stream,
    "Event": Event,
    "Graph": Graph,
    "GraphExec": lambda: GraphExec(Graph()),
    "DeviceBuffer": lambda: DeviceBuffer(8),
    "managed": lambda: DeviceBuffer.managed(8),
    "PinnedBuffer": lambda: PinnedBuffer(8),
}


def names(calls):
    return [call.function for call in calls]


@pytest.mark.parametrize("name", [*OWNERS, "Module"])
def test_only_reset_raises_as_the_runtime_unloads(name, load_module, faultcuda):
    make = OWNERS.get(name, load_module)
    dropped, scoped, reset = make(), make(), make()
    with inject(destroy="unloading"):
        del dropped
        with scoped:
            pass
        assert not runtime.cudaPeekAtLastError()[0]
        with pytest.raises(CudaError, match=r"Unloading|DEINITIALIZED"):
            reset.reset()
    assert len(faultcuda.fired) == 3


def test_zero_elements_cost_no_call(faultcuda):
    for make in (DeviceBuffer, DeviceBuffer.managed, PinnedBuffer):
        make((4, 0)).reset()
    assert DeviceBuffer.from_array([]).download().size == 0
    assert faultcuda.calls == []


def test_a_failed_upload_frees_at_once(faultcuda):
    with inject(copy="invalid_value"), pytest.raises(CudaError) as kept:
        DeviceBuffer.from_array([1, 2])
    assert kept.tb
    assert faultcuda.live == []


def test_a_launch_does_not_synchronize(increment, counter, faultcuda):
    before = len(faultcuda.calls)
    launch(increment, 1, 1, counter, np.int32(1))
    assert names(faultcuda.calls[before:]) == ["cuCtxGetCurrent", "cuLaunchKernel"]


def test_an_injected_rejection_is_the_same_error_as_a_real_one(increment, counter):
    def rejection(threads):
        with pytest.raises(LaunchError) as caught:
            launch(increment, 1, threads, counter, np.int32(1))
        error = caught.value
        return error.status, error.kernel, error.site, str(error).replace(f"({threads}, ", "(N, ")

    with inject(launch="invalid_configuration"):
        injected = rejection(32)
    assert injected == rejection(2048)
    assert counter.download() == 0


@pytest.mark.parametrize(
    "fault",
    [
        "cudaStreamBeginCapture=capture_invalidated",
        "cuLaunchKernel=no_kernel_image",
        "cudaStreamEndCapture=capture_invalidated",
        "cudaGraphInstantiate=oom",
        "cudaGraphLaunch=oom",
        "cudaEventRecord=invalid_value",
        "cudaLaunchHostFunc=oom",
    ],
)
def test_an_encoder_is_usable_after_a_failed_commit(fault, fill, counter):
    handled = []

    def run(value):
        encoder.launch(fill, 1, 1, counter, np.int32(value))
        encoder.on_completed(lambda: handled.append(value))
        encoder.synchronize()

    with CommandEncoder() as encoder:
        with inject(fault), pytest.raises(CudaError):
            run(1)
        run(2)
    assert (handled, counter.download()) == ([2], 2)


def busy_encoder():
    encoder = CommandEncoder.current()
    encoder.on_completed(lambda buffer=DeviceBuffer(8): time.sleep(0.05))  # noqa: B008
    encoder.commit()


@inject(exit="unloading")
def test_late_owners_are_quiet(increment):
    """They die at a thread's exit, on a worker that wakes during exit, in atexit, and after the globals are gone."""
    thread = threading.Thread(target=lambda: CommandEncoder.current().synchronize())
    thread.start()
    thread.join()
    CommandEncoder.current().launch(increment, 1, 1, DeviceBuffer(1, np.int32), np.int32(1))
    busy_encoder()
    atexit.register([Stream()].clear)
    sys.late_owners = [make() for make in OWNERS.values()]
    builtins.later_owners = [make() for make in OWNERS.values()]
