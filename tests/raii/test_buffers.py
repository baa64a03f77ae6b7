import weakref

import numpy as np
import pytest
from cuda.bindings import runtime

from faultcuda.raii import CudaError, DeviceBuffer, PinnedBuffer, check, launch

every_kind = pytest.mark.parametrize("make", [DeviceBuffer, DeviceBuffer.managed, PinnedBuffer])
host_visible = pytest.mark.parametrize("make", [DeviceBuffer.managed, PinnedBuffer])


@pytest.mark.parametrize("array", [np.arange(24).reshape(4, 6).T[::2], np.array(2.5), np.empty((3, 0), np.int16)])
def test_a_round_trip_keeps_shape_and_dtype(array):
    with DeviceBuffer.from_array(array) as buffer:
        np.testing.assert_array_equal(buffer.download(), array, strict=True)


@host_visible
def test_host_and_kernel_share_the_memory(make, increment):
    with make(1, np.int32) as buffer:
        view = np.asarray(buffer)
        view[0] = 40
        launch(increment, 1, 1, buffer, np.int32(2))
        check(runtime.cudaDeviceSynchronize())
        assert view[0] == 42


@host_visible
def test_a_view_keeps_its_buffer_alive(make):
    buffer = make(4, [("key", "i4"), ("value", "f8")])
    alive, view = weakref.ref(buffer), np.asarray(buffer)[1:]
    del buffer
    assert alive()
    assert view.dtype.names == ("key", "value")
    del view
    assert not alive()


@host_visible
def test_an_empty_buffer_has_an_empty_view(make):
    assert np.asarray(make((0, 3), np.float32)).shape == (0, 3)


def test_device_memory_has_no_view():
    with DeviceBuffer(4) as buffer, pytest.raises(TypeError, match="download"):
        np.asarray(buffer)


@every_kind
@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [(-1, "u1", ValueError), ((-2, -2), "u1", ValueError), (2**62, "f8", ValueError), (1.5, "u1", TypeError)],
)
def test_impossible_shapes(make, shape, dtype, error):
    with pytest.raises(error):
        make(shape, dtype)


def test_python_objects_are_refused():
    with pytest.raises(TypeError, match="Python objects"):
        DeviceBuffer.from_array([None])


@pytest.mark.parametrize("array", [np.zeros(5, np.int32), np.zeros(4, np.float32)])
def test_upload_refuses_another_shape_or_dtype(array):
    with DeviceBuffer(4, np.int32) as buffer, pytest.raises(ValueError, match="cannot take"):
        buffer.upload(array)


def test_real_exhaustion_leaves_no_stale_error():
    with pytest.raises(CudaError, match="70,368,744,177,664 bytes: cudaErrorMemoryAllocation"):
        DeviceBuffer(1 << 46)
    assert not runtime.cudaPeekAtLastError()[0]


def test_a_closed_buffer_cannot_be_used(fill):
    buffer = DeviceBuffer(4, np.int32)
    buffer.close()
    for use in (buffer.download, lambda: launch(fill, 1, 4, buffer, np.int32(0))):
        with pytest.raises(ValueError, match="closed"):
            use()
