"""Tests as a user of CuPy would write them. They know nothing of faultcuda."""

import cupy
import numpy as np


def test_arithmetic():
    values = cupy.asarray(np.arange(8))
    np.testing.assert_array_equal((values * 2).get(), np.arange(8) * 2)


def test_streams_and_events():
    stream, done = cupy.cuda.Stream(), cupy.cuda.Event()
    with stream:
        values = cupy.ones(8) + 1
        done.record()
    done.synchronize()
    assert values.get().sum() == 16


def test_unpooled_memory():
    assert cupy.cuda.Memory(256).ptr
