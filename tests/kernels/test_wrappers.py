"""Ordinary tests that reach every wrapper and owner. CI sweeps them, and test_mutants.py shows that this has teeth:

pytest tests/kernels/test_wrappers.py --faultcuda-sweep --faultcuda-fail-under=100
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import faultcuda_kernels as kernels
from faultcuda import raii

ROWS = [2, 0]
SOURCE = 'extern "C" __global__ void put(int *out, int value) { *out = value; }'
# A GPU hands freed memory out again as it was. With the same data each time, a lost launch would look right.
fresh_numbers = itertools.count(1, 100)


def with_rows(matrix, values):
    matrix = matrix.copy()
    matrix[ROWS] = values
    return matrix


# Each gives a wrapper, its arguments and NumPy's answer.
CALLS = {
    "add": lambda m: (kernels.add, [m, m], m + m),
    "subtract": lambda m: (kernels.subtract, [m, 0.5], m - 0.5),
    "multiply": lambda m: (kernels.multiply, [m.T, m[:, 0]], m.T * m[:, 0]),
    "divide": lambda m: (kernels.divide, [m, 4], m / 4),
    "modulo": lambda m: (kernels.modulo, [-m, 1 << 20], -m % (1 << 20)),
    "gather": lambda m: (kernels.gather, [m.T, [ROWS]], m.T[ROWS]),
    "gather_contiguous": lambda m: (kernels.gather, [m, [ROWS]], m[ROWS]),
    "scatter": lambda m: (kernels.scatter, [m, [ROWS], -1], with_rows(m, -1)),
    "scatter_contiguous": lambda m: (kernels.scatter, [m, [ROWS], m[:2]], with_rows(m, m[:2])),
    "permute": lambda m: (kernels.permute, [m], m.T),
    "sum": lambda m: (kernels.sum, [m, 0], m.sum(0)),
    "min": lambda m: (kernels.min, [m], m.min()),
    "max": lambda m: (kernels.max, [m, 1], m.max(1)),
    "trace": lambda m: (kernels.trace, [m], m.trace()),
}


def compare(name, encoder=None):
    matrix = np.arange(12, dtype=np.int32).reshape(3, 4) + next(fresh_numbers)
    wrapper, arguments, expected = CALLS[name](matrix)
    assert_array_equal(wrapper(*arguments, encoder=encoder), expected)


@pytest.fixture(scope="module", autouse=True)
def put():
    """Also compiles every kernel once, rather than in each trial."""
    for name in CALLS:
        compare(name)
    kernels.solve([[1]], [1])
    with raii.Module(SOURCE) as module:
        yield module.kernel("put")


@pytest.mark.parametrize("name", CALLS)
def test_wrapper(name):
    compare(name)


@pytest.mark.parametrize("name", CALLS)
def test_wrapper_as_a_graph(name):
    with raii.CommandEncoder() as encoder:
        compare(name, encoder)


def test_solve():
    matrix, sides = np.array([[1.0, 4], [2, 1]]), np.array([1.0, next(fresh_numbers)])
    np.testing.assert_allclose(matrix @ kernels.solve(matrix, sides), sides)


def test_wrappers_through_a_cache_of_one():
    """It reaches the calls that update and evict an executable. tests/raii/test_encoder.py counts them."""
    with raii.CommandEncoder(cache_size=1) as encoder:
        for name in ("permute", "permute", "sum"):
            compare(name, encoder)


def test_encoder_of_a_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: compare("permute", raii.CommandEncoder.current())).result()


def test_encoder_handler():
    encoder, ran = raii.CommandEncoder(), []
    encoder.on_completed(lambda: ran.append(True))
    encoder.synchronize()
    assert ran


def test_module():
    out, value = raii.DeviceBuffer(1, np.int32), np.int32(next(fresh_numbers))
    raii.launch(raii.Module(SOURCE).kernel("put"), 1, 1, out, value)
    assert out.download() == value


def test_module_on_a_thread_without_a_context():
    with ThreadPoolExecutor(1) as pool, pool.submit(raii.Module, SOURCE).result() as module:
        assert module.kernel("put").name == "put"


@pytest.mark.parametrize("make", [raii.PinnedBuffer, raii.DeviceBuffer.managed], ids=["pinned", "managed"])
def test_host_visible_buffer(make, put):
    out, value = make(1, np.int32), np.int32(next(fresh_numbers))
    stream, done = raii.Stream(), raii.Event()
    raii.launch(put, 1, 1, out, value, stream=stream)
    done.record(stream)
    done.synchronize()
    assert np.asarray(out) == value


def test_graph(put):
    out, value = raii.DeviceBuffer(1, np.int32), np.int32(next(fresh_numbers))
    stream = raii.Stream()
    with raii.Graph.capture(stream) as graph:
        raii.launch(put, 1, 1, out, value, stream=stream)
    raii.GraphExec(graph).launch(stream)
    assert out.download() == value


def test_timing():
    start, end = raii.Event(timing=True), raii.Event(timing=True)
    start.record()
    end.record()
    end.synchronize()
    assert end.milliseconds_since(start) >= 0


def test_reset_and_reassignment():
    graph = raii.Graph()
    graph.handle = raii.Graph().detach()
    graph.reset()
    assert not graph
