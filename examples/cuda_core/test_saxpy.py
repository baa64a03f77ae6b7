"""These pass with no GPU: `pytest examples/cuda_core`."""

import numpy as np
import pytest
from saxpy import Saxpy

from faultcuda import inject, sweep

X, Y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)


@pytest.fixture(scope="module")
def saxpy():
    return Saxpy()


@pytest.mark.parametrize("as_graph", [False, True])
@sweep
def test_saxpy(saxpy, as_graph):
    np.testing.assert_array_equal(saxpy(2, X, Y, as_graph), 2 * X + Y)


def test_it_recovers_from_running_out_of_memory(saxpy):
    with inject(malloc="oom", nth=2), pytest.raises(Exception, match="OUT_OF_MEMORY"):
        saxpy(2, X, Y)
    np.testing.assert_array_equal(saxpy(2, X, Y), 2 * X + Y)


@inject(launch="no_kernel_image", kernel="*saxpy*")
def test_a_rejected_launch_is_raised(saxpy):
    with pytest.raises(Exception, match="NO_BINARY_FOR_GPU"):
        saxpy(2, X, Y)
