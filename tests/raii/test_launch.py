import ctypes
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver

from faultcuda.raii import CudaError, DeviceBuffer, Event, LaunchError, Module, Stream, launch


class Pair(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_byte), ("value", ctypes.c_double))


def test_each_instantiation_of_a_template(module):
    for name, value in [("fill<int>", np.int32(-3)), ("fill<double>", np.float64(0.1))]:
        with DeviceBuffer(6, value.dtype) as out:
            launch(module.kernel(name), (2, 1), 3, out, value)
            assert out.download().tolist() == [value] * 6


@pytest.mark.parametrize("pair", [Pair(2, 0.5), np.array((2, 0.5), np.dtype("i1,f8", align=True))[()]])
def test_a_struct_by_value(module, pair):
    with DeviceBuffer((), np.float64) as out:
        launch(module.kernel("unpack"), 1, 1, out, pair)
        assert out.download() == 2.5


def test_dynamic_shared_memory_on_a_stream_between_events(module):
    with Stream() as stream, Event(timing=True) as start, Event(timing=True) as end:
        data = DeviceBuffer.from_array(np.arange(64, dtype=np.int32))
        start.record(stream)
        launch(module.kernel("nothing"), 1, 1, stream=stream)
        launch(module.kernel("reverse"), 1, 64, data, shared=data.nbytes, stream=stream)
        end.record(stream)
        end.synchronize()
        assert end.milliseconds_since(start) >= 0
        assert data.download().tolist() == list(range(63, -1, -1))


def test_a_real_rejection_names_the_kernel_and_the_site(fill):
    with DeviceBuffer(2048, np.int32) as out:
        line = sys._getframe().f_lineno + 2
        with pytest.raises(LaunchError) as caught:
            launch(fill, 1, 2048, out, np.int32(1))
        launch(fill, 2, 1024, out, np.int32(2))
        assert (out.download() == 2).all()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kernel, error.site) == ("fill<int>", f"{__file__}:{line}")
    assert error.status == driver.CUresult.CUDA_ERROR_INVALID_VALUE
    assert all(part in str(error) for part in (error.kernel, error.site, "2048", "CUDA_ERROR_INVALID_VALUE"))


@pytest.mark.parametrize("argument", [1, 1.0, None, b"x", np.zeros(1)])
def test_an_argument_without_a_c_type_is_refused(fill, argument):
    with pytest.raises(TypeError, match=r"np\.int32"):
        launch(fill, 1, 1, argument, np.int32(0))


@pytest.mark.parametrize("grid", [-1, 2**32, (), (1, 1, 1, 1)])
def test_an_impossible_grid_is_refused(module, grid):
    with pytest.raises(ValueError, match="one to three"):
        launch(module.kernel("nothing"), grid, 1)


def test_a_new_thread_can_load_launch_and_unload(load_module):
    def on_a_new_thread(function, *arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *arguments).result()

    module = on_a_new_thread(load_module)
    with DeviceBuffer(1, np.int32) as out:
        kernel = on_a_new_thread(module.kernel, "fill<int>")
        on_a_new_thread(launch, kernel, 1, 1, out, np.int32(5))
        assert out.download() == 5
    on_a_new_thread(module.reset)


def test_a_kernel_keeps_its_module_until_that_is_closed(load_module):
    kernel = load_module().kernel("nothing")
    launch(kernel, 1, 1)
    kernel.module.close()
    with pytest.raises(ValueError, match="module of the kernel nothing was closed"):
        launch(kernel, 1, 1)


def test_a_compile_error_carries_the_log():
    with pytest.raises(CudaError, match=r'(?s)NVRTC_ERROR_COMPILATION.*broken\.cu\(1\).*"missing" is undefined'):
        Module("__global__ void k() { missing(); }", filename="broken.cu")


def test_an_unknown_kernel_is_named(module):
    with pytest.raises(CudaError, match="fill<char>: CUDA_ERROR_NOT_FOUND"):
        module.kernel("fill<char>")


def test_one_string_is_not_taken_for_a_list():
    with pytest.raises(TypeError, match="brackets"):
        Module("", "fill<int>")
