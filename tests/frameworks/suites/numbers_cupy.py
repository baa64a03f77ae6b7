"""What CuPy computes is what NumPy does."""

import os
from pathlib import Path

import cupy
import numpy as np
import pytest

FUNCTIONS = {
    "elementwise": lambda xp, a: xp.exp(a) * xp.sin(a),
    "reduction": lambda xp, a: a.mean(0) + a.argmax(0),
    "mask": lambda xp, a: a[a > 0.5],
    "sort": lambda xp, a: xp.sort(a.ravel()),
    "product": lambda xp, a: a @ a.T,
    "fft": lambda xp, a: abs(xp.fft.fft(a)),
    "inverse": lambda xp, a: xp.linalg.inv(a[:3, :3]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name):
    given = np.random.default_rng(0).random((5, 6), "f4")
    np.testing.assert_allclose(FUNCTIONS[name](cupy, cupy.asarray(given)).get(), FUNCTIONS[name](np, given), 1e-4, 1e-5)


def test_the_cache_of_a_gpus_kernels_is_left_alone():
    cache = Path(os.environ.get("CUPY_CACHE_DIR") or Path.home() / ".cupy" / "kernel_cache")
    before, number = set(cache.glob("*")), int.from_bytes(os.urandom(3))
    assert cupy.ElementwiseKernel("", "int32 x", f"x = {number}")(size=1).get() == number
    assert set(cache.glob("*")) == before


def test_a_pool_s_limit_can_take_all_64_bits():
    pool = cupy.cuda.MemoryAsyncPool()
    pool.set_limit(size=0)
    assert pool.get_limit() == 2**64 - 1


def test_a_generator_repeats_and_gives_more_numbers_than_it_has_threads():
    first, second = (cupy.random.default_rng(1).random(5000).get() for _ in range(2))
    assert (first.tolist() == second.tolist(), len(set(first)), round(first.mean(), 1)) == (True, 5000, 0.5)


def test_the_libraries_tell_their_versions():
    import cupyx

    assert cupyx.get_runtime_info().cusparse_version > 12000
    assert cupy.cuda.cublas.getVersion(cupy.cuda.device.get_cublas_handle()) > 120000


def test_a_graph_s_drawing_names_its_kernels():
    values = cupy.sin(cupy.ones(4))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        cupy.sin(values)
        assert "cupy_sin" in stream.end_capture().debug_dot_str()
