"""`inject` in each of its forms, and the fixture. These tests run under the plugin that they test."""

import asyncio
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver, runtime

from faultcuda import FaultcudaError, inject
from faultcuda.raii import CudaError, DeviceBuffer, Module, Stream, launch

OOM, ILLEGAL_ADDRESS = 2, 700


def allocate(size=64):
    status, pointer = runtime.cudaMalloc(size)
    runtime.cudaFree(pointer or 0)
    return int(status)


def grow_pool():
    return allocate()


def statuses(count):
    return [allocate() for _ in range(count)]


@pytest.fixture(scope="module")
def kernels():
    names = ["gather_rows", "scatter"]
    with Module("".join(f'extern "C" __global__ void {name}() {{}}' for name in names)) as module:
        yield [module.kernel(name) for name in names]


@inject(malloc="oom")
def test_a_decorator_fails_the_first_call_once():
    assert statuses(3) == [OOM, 0, 0]


@pytest.mark.inject(malloc="oom", nth=2, times=2)
def test_a_marker_takes_the_same_words():
    assert statuses(4) == [0, OOM, OOM, 0]


@inject(" Malloc = OOM , nth=2, times=Always ")
def test_a_spec_takes_them_too():
    assert statuses(3) == [0, OOM, OOM]


def test_a_block_is_armed_until_it_ends():
    before = allocate()
    with inject(malloc="oom", times="always"):
        inside = allocate()
    assert (before, inside, allocate()) == (0, OOM, 0)


def test_a_block_can_be_entered_again():
    fault = inject(malloc="oom", nth=2)
    for _ in range(2):
        with fault:
            assert statuses(3) == [0, OOM, 0]


def test_a_decorated_helper_is_armed_while_it_runs():
    assert (inject(malloc="oom", times="always")(statuses)(2), allocate()) == ([OOM, OOM], 0)


def test_a_decorated_coroutine_is_armed_while_it_runs():
    @inject(malloc="oom")
    async def work():
        await asyncio.sleep(0)
        return allocate()

    assert asyncio.run(work()) == OOM


@inject(malloc="oom", nth=1)
@pytest.mark.inject(malloc="invalid_value", nth=3)
def test_faults_stack():
    with inject(malloc="unknown", nth=2):
        assert statuses(4) == [OOM, 999, 1, 0]


@pytest.mark.parametrize(
    "expected", [pytest.param([OOM, 0], marks=pytest.mark.inject(malloc="oom")), [0, 0]], ids=["marked", "plain"]
)
def test_a_marker_on_one_parameter(expected):
    assert statuses(2) == expected


@inject(malloc="oom", nth=2)
@pytest.mark.parametrize("repeat", range(2))
def test_each_parameter_counts_afresh(repeat):
    assert statuses(2) == [0, OOM]


@inject(malloc="oom")
class TestADecoratedClass:
    def test_one(self):
        assert statuses(2) == [OOM, 0]

    @inject(malloc="invalid_value", nth=2)
    def test_with_one_of_its_own(self):
        assert statuses(3) == [OOM, 1, 0]


class UnittestStyle(unittest.TestCase):
    def setUp(self):
        self.in_set_up = allocate()

    @inject(malloc="oom")
    def test_set_up_is_no_part_of_the_body(self):
        assert (self.in_set_up, allocate()) == (0, OOM)


@pytest.fixture
def around():
    assert allocate() == 0
    yield
    assert allocate() == OOM


@inject(malloc="oom", times="always")
def test_a_marker_is_armed_from_the_body_through_the_teardown(around):
    assert allocate() == OOM


@pytest.fixture
def short_of_memory():
    with inject(malloc="oom"):
        yield


@pytest.fixture
@inject(malloc="oom")
def decorated_fixture():
    yield  # noqa: PT022


@pytest.mark.parametrize("name", ["short_of_memory", "decorated_fixture"])
def test_a_fixture_can_inject(name, request):
    request.getfixturevalue(name)
    assert statuses(2) == [OOM, 0]


@pytest.mark.parametrize(
    "place", ["grow_pool", "test_inject:grow_pool", f"test_inject.py:{grow_pool.__code__.co_firstlineno + 1}"]
)
def test_at_matches_any_frame_of_the_stack(place):
    with inject(malloc="oom", at=place, times="always"):
        assert (allocate(), grow_pool()) == (0, OOM)


@inject(malloc="oom", min_size="1KiB", times="always")
def test_min_size():
    assert (allocate(1023), allocate(1024)) == (0, OOM)


@inject(memory_limit="1MiB")
def test_a_budget_counts_what_is_in_use():
    with DeviceBuffer(700 << 10):
        assert (allocate(400 << 10), allocate(300 << 10)) == (OOM, 0)
    assert allocate(1 << 20) == 0


@inject(launch="no_kernel_image", kernel="gather*", nth=2)
def test_nth_counts_only_the_matching_kernels(kernels, faultcuda):
    gather, scatter = kernels
    for kernel in gather, scatter, scatter:
        launch(kernel, 1, 1)
    with pytest.raises(CudaError, match="gather_rows"):
        launch(gather, 1, 1)
    assert [(call.function, call.kernel, call.error) for call in faultcuda.fired] == [
        ("cuLaunchKernel", "gather_rows", "no_kernel_image")
    ]


@inject(malloc="oom", thread="copier", times="always")
def test_thread_selects_by_name():
    seen = {"main": allocate()}
    for name in "other", "copier":
        thread = threading.Thread(target=lambda name=name: seen.update({name: allocate()}), name=name)
        thread.start()
        thread.join()
    assert seen == {"main": 0, "other": 0, "copier": OOM}


@inject(malloc="oom", nth=25)
def test_nth_counts_over_all_threads():
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(allocate, [64] * 40)) == [0] * 39 + [OOM]


@inject(cuMemAlloc="cudaErrorInvalidConfiguration")
def test_a_function_by_name_gets_its_own_api_s_word():
    assert allocate() == 0
    assert driver.cuMemAlloc(64) == (driver.CUresult.CUDA_ERROR_INVALID_VALUE, None)


class TestNothingReachesTheNextTest:
    @inject(destroy="unloading")
    @inject(sync="illegal_address")
    @pytest.mark.parametrize("repeat", range(2))
    def test_after_a_sticky_error_and_a_refused_release(self, repeat):
        assert (int(runtime.cudaGetLastError()[0]), int(runtime.cudaMalloc(0)[0])) == (0, 0)
        with Stream() as stream:
            pass
        assert not stream
        assert (int(runtime.cudaDeviceSynchronize()[0]), allocate()) == (ILLEGAL_ADDRESS, ILLEGAL_ADDRESS)


def test_the_fixture_shows_calls_firings_and_live_resources(faultcuda, device):
    _, pointer = runtime.cudaMalloc(100)
    with inject(create="oom"):
        runtime.cudaStreamCreate()
    assert [(call.resource, call.size, call.handle) for call in faultcuda.live] == [("memory", 100, int(pointer))]
    runtime.cudaFree(pointer)
    assert [call.function for call in faultcuda.calls] == ["cudaMalloc", "cudaStreamCreate", "cudaFree"]
    assert [call.site.function for call in faultcuda.fired] == [
        "test_the_fixture_shows_calls_firings_and_live_resources"
    ]
    assert (faultcuda.live, faultcuda.device) == ([], device)


def test_a_block_cannot_isolate():
    with pytest.raises(FaultcudaError, match="process of their own"), inject(exit="unloading"):
        pass


@pytest.mark.sim
@pytest.mark.parametrize("repeat", range(2))
def test_on_the_simulator_a_kernel_s_own_fault_ends_with_its_test(repeat):
    assert allocate() == 0
    launch(Module('extern "C" __global__ void stray() { *(int *)8 = 1; }').kernel("stray"), 1, 1)
    assert (int(runtime.cudaDeviceSynchronize()[0]), allocate()) == (ILLEGAL_ADDRESS, ILLEGAL_ADDRESS)
