"""Which calls fail, and what a failure leaves behind."""

import ctypes
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as cu
from cuda.bindings import runtime as rt

from faultcuda import inject
from faultcuda._intercept.python import Watch

PTX = b""".version 7.0\n.target sm_75\n.address_size 64
.visible .entry _ZN3ops6gatherIfEEvv() { ret; }\n.visible .entry scatter() { ret; }\n\0"""
RELAXED, TO_DEVICE, TO_HOST = rt.cudaStreamCaptureMode(2), rt.cudaMemcpyKind(1), rt.cudaMemcpyKind(2)


@pytest.fixture
def launch(watch):
    module = cu.cuModuleLoadData(PTX)[1]
    kernels = {name: cu.cuModuleGetFunction(module, name.encode())[1] for name in ("_ZN3ops6gatherIfEEvv", "scatter")}
    yield lambda name="scatter", stream=0: cu.cuLaunchKernel(kernels[name], 1, 1, 1, 1, 1, 1, 0, stream, 0, 0)[0]
    cu.cuModuleUnload(module)


@pytest.fixture
def stream(watch):
    stream = rt.cudaStreamCreateWithFlags(1)[1]
    yield stream
    rt.cudaStreamDestroy(stream)


def allocate(size=8):
    status, pointer = rt.cudaMalloc(size)
    if pointer:
        rt.cudaFree(pointer)
    return status


def on_thread(name, function):
    with ThreadPoolExecutor(1, name) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize(
    ("calls", "failed"),
    [
        ("malloc", "cudaMalloc"),
        ("host_malloc", "cudaMallocHost"),
        ("create", "cudaEventCreate"),
        ("destroy", "cudaFree"),
        ("launch", "cuLaunchKernel"),
        ("copy", "cudaMemset"),
        ("sync", "cudaStreamSynchronize"),
        ("capture", "cudaStreamBeginCapture"),
        ("any", "cudaGetDevice"),
        ("cudaStreamGetFlags", "cudaStreamGetFlags"),
        ("cudaPeekAtLastError", "cudaPeekAtLastError"),
    ],
)
def test_a_family_or_a_function_fails_its_first_call_and_no_other(watch, launch, stream, calls, failed):
    pointer, start = rt.cudaMalloc(8)[1], len(watch.calls())
    with inject(**{calls: "unknown"}):
        rt.cudaPeekAtLastError(), rt.cudaGetDevice(), rt.cudaFree(0), rt.cudaMemset(pointer, 0, 8), rt.cudaFree(pointer)
        allocate(), launch(), rt.cudaStreamSynchronize(stream), rt.cudaStreamGetFlags(stream)
        for acquired, release in (rt.cudaMallocHost(8), rt.cudaFreeHost), (rt.cudaEventCreate(), rt.cudaEventDestroy):
            acquired[0] or release(acquired[1])
        rt.cudaStreamBeginCapture(stream, RELAXED)[0] or rt.cudaGraphDestroy(rt.cudaStreamEndCapture(stream)[1])
    assert [(each.function, each.error) for each in watch.calls()[start:] if each.error] == [(failed, "unknown")]
    assert [each.function for each in watch.fired()] == [failed]


@pytest.mark.parametrize(
    ("spec", "statuses"),
    [
        ("malloc=oom,nth=2", [0, 2, 0, 0]),
        ("malloc=oom,nth=2,times=2", [0, 2, 2, 0]),
        ("malloc=oom,nth=3,times=always", [0, 0, 2, 2]),
        ("malloc=unloading,nth=2", [0, 4, 4, 4]),
        ("malloc=oom,min_size=1KiB,times=always", [0, 2, 0, 0]),
        ("malloc=oom,thread=worker_0", [0, 0, 2, 0]),
        ("malloc=oom,at=large", [0, 2, 0, 0]),
        ("malloc=oom,at=test_failures.py:large,times=onward", [0, 2, 2, 2]),
        ("malloc=oom,at=nowhere", [0, 0, 0, 0]),
    ],
)
def test_selectors(watch, spec, statuses):
    def deep(depth):
        return deep(depth - 1) if depth else allocate(1024)

    def large():
        return deep(20)

    with inject(spec):
        assert [allocate(), large(), on_thread("worker", allocate), allocate()] == statuses


def test_callers_that_differ_only_in_their_code_are_different_sites(watch):
    def one():
        return rt.cudaEventCreate()[1]

    def other():
        return rt.cudaEventCreate()[1]

    events = [make() for make in (one, other, one)]
    assert [each.site.function.rpartition(".")[2] for each in watch.live()] == ["one", "other", "one"]
    list(map(rt.cudaEventDestroy, events))


def test_kernel_matches_the_demangled_name(watch, launch):
    with inject(launch="no_kernel_image", kernel="gather*"):
        assert [launch(), launch("_ZN3ops6gatherIfEEvv")] == [0, 209]
    assert watch.fired()[0].kernel == "void ops::gather<float>()"


def test_an_error_is_translated_for_the_api_that_was_called(watch):
    with inject(malloc="invalid_configuration", times=2):
        assert [rt.cudaMalloc(8)[0].name, cu.cuMemAlloc(8)[0].name] == [
            "cudaErrorInvalidConfiguration",
            "CUDA_ERROR_INVALID_VALUE",
        ]


def test_a_failed_call_does_not_execute(watch):
    pointer, values = rt.cudaMalloc(4)[1], np.array([1], "i4")
    rt.cudaMemset(pointer, 0, 4)
    with inject(copy="invalid_value"):
        assert [rt.cudaMemcpy(pointer, values, 4, TO_DEVICE), rt.cudaMemcpy(values, pointer, 4, TO_HOST)] == [
            (1,),
            (0,),
        ]
    assert (values[0], rt.cudaFree(pointer)) == (0, (0,))


def test_the_last_error_is_the_thread_s_own_and_lasts_until_it_is_read(watch):
    with inject(malloc="oom"):
        assert [allocate(), allocate()] == [2, 0]
    assert on_thread("other", rt.cudaGetLastError) == (0,)
    assert [rt.cudaPeekAtLastError(), rt.cudaGetLastError(), rt.cudaGetLastError()] == [(2,), (2,), (0,)]


def test_a_later_real_error_replaces_the_last_error_and_a_driver_error_does_not(watch):
    with inject(cudaMalloc="oom", cuMemAlloc="unknown"):
        assert [allocate(), cu.cuMemAlloc(8)[0], rt.cudaPeekAtLastError()[0]] == [2, 999, 2]
    assert [rt.cudaSetDevice(1000), rt.cudaGetLastError(), rt.cudaGetLastError()] == [(101,), (101,), (0,)]


def test_a_sticky_error_from_a_launch_shows_at_the_next_synchronization_and_stays(watch, launch):
    with inject(launch="illegal_address"):
        assert [launch(), rt.cudaPeekAtLastError()[0], launch()] == [0, 0, 0]
    assert [rt.cudaDeviceSynchronize()[0], launch(), on_thread("other", allocate)] == [700] * 3
    assert [rt.cudaGetLastError(), rt.cudaGetLastError(), allocate()] == [(700,), (0,), 700]
    watch.shim.settle()
    assert [rt.cudaPeekAtLastError()[0], allocate(), launch()] == [0, 0, 0]


@pytest.mark.parametrize(
    ("table", "probe"),
    [
        ("probe_situations.calls(harness.stream())", "calls_after_a_fault"),
        ("probe_sticky.calls()", "rare_calls_after_a_fault"),
    ],
    ids=["common", "rare"],
)
def test_an_injected_sticky_error_fails_the_calls_that_a_real_one_failed_on_a_gpu(device, monkeypatch, table, probe):
    script = """if True:
        import json, sys, harness, probe_situations, probe_sticky
        from faultcuda import inject
        harness.IMAGES["compute_75"] = harness.compile_for("compute_75")
        with inject(cudaStreamSynchronize="illegal_address"):
            calls = eval(sys.argv[1])
            harness.rt.cudaStreamSynchronize(0)
            answers = [[f"call() for {name}", int(call())] for name, call in calls.items()]
            harness.rt.cudaDeviceReset()
            print(json.dumps([*answers, int(harness.rt.cudaMalloc(8)[0])]))
    """
    conformance = Path(__file__).parents[1] / "conformance"
    monkeypatch.setenv("FAULTCUDA_DEVICE", device)
    *answers, after_a_reset = json.loads(
        subprocess.check_output([sys.executable, "-c", script, table], cwd=conformance / "probes")
    )
    assert answers == json.loads((conformance / "recording.json").read_text())[probe][:-1]
    assert after_a_reset == 700


@pytest.mark.parametrize(
    ("spec", "statuses"),
    [
        ("launch=no_kernel_image", [0, 209, 901, 901]),
        ("copy=invalid_value", [0, 0, 1, 0]),
        ("copy=capture_unsupported", [0, 0, 900, 901]),
        ("capture=capture_invalidated,nth=2", [0, 0, 0, 901]),
    ],
)
def test_a_failure_has_a_real_one_s_effect_on_a_capture(watch, launch, stream, spec, statuses):
    pointer = rt.cudaMalloc(8)[1]
    with inject(spec):
        seen = [rt.cudaStreamBeginCapture(stream, RELAXED)[0], launch(stream=stream)]
        seen.append(rt.cudaMemsetAsync(pointer, 0, 8, stream)[0])
        status, graph = rt.cudaStreamEndCapture(stream)
    assert ([*seen, status], rt.cudaStreamIsCapturing(stream)) == (statuses, (0, 0))
    assert [each.resource for each in watch.live()].count("graph") == (status == 0)
    rt.cudaFree(pointer), status or rt.cudaGraphDestroy(graph)


def test_a_capture_that_is_left_open_is_reported_and_ended(watch, stream):
    inner = Watch(watch.shim)
    inner.engage()
    rt.cudaStreamBeginCapture(stream, RELAXED)
    assert [each.function for each in inner.close().open_captures] == ["cudaStreamBeginCapture"]
    assert rt.cudaStreamIsCapturing(stream) == (0, 0)


def test_memory_limit_is_a_budget_that_counts_from_arming(watch):
    earlier = rt.cudaMalloc(4096)[1]
    with inject(memory_limit=1000):
        first = rt.cudaMalloc(600)[1]
        assert [allocate(401), cu.cuMemAllocPitch(100, 5, 4)[0], allocate(400)] == [2, 2, 0]
        assert rt.cudaMemGetInfo() == cu.cuMemGetInfo() == (0, 400, 1000)
        assert rt.cudaFreeHost(rt.cudaMallocHost(4096)[1]) == (0,)
        rt.cudaFree(earlier)
        assert allocate(401) == 2
        rt.cudaFree(first)
        assert [allocate(1000), allocate(1001)] == [0, 2]
    assert allocate(1001) == 0


def test_a_lasting_fixture_s_calls_are_not_failed_and_not_the_test_s(watch):
    with inject(malloc="oom"):
        with watch.lasting():
            status, pointer = rt.cudaMalloc(8)
        assert (status, watch.calls(), watch.live(), allocate()) == (0, [], [], 2)
    rt.cudaFree(pointer)


def test_a_pool_is_emptied_unfailed_and_unseen_while_other_threads_stay_watched(watch):
    blocks, statuses = [rt.cudaMalloc(8)[1]], []

    def empty_pools():
        statuses.extend([rt.cudaFree(blocks.pop())[0], on_thread("other", allocate)] if blocks else [])
        return {}

    with inject(any="unknown", times="always"):
        inner = Watch(watch.shim, empty_pools)
        inner.engage()
        assert (statuses, [each.call.function for each in inner.close().reached]) == ([0, 999], ["cudaMalloc"])


def test_no_host_function_outlasts_a_sticky_error_at_a_sync(watch):
    finished = []
    work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: finished.append(time.sleep(0.1)))
    assert not rt.cudaLaunchHostFunc(0, rt.cudaHostFn_t(ctypes.cast(work, ctypes.c_void_p).value), 0)[0]
    with inject(sync="illegal_address"):
        assert (int(rt.cudaDeviceSynchronize()[0]), finished) == (700, [None])
