import numpy as np
import pytest

import faultcuda_kernels as kernels
from faultcuda_kernels import DTYPES

every_reduction = pytest.mark.parametrize("name", ["sum", "min", "max"])
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@pytest.fixture
def like_numpy(agree):
    def compare(name, array, *arguments):
        # The order of a sum changes its rounding, and cancellation magnifies that.
        rounding = 1000 * (name in ("sum", "trace"))
        with np.errstate(invalid="ignore"):
            expected = getattr(np, name)(array, *arguments)
        agree(getattr(kernels, name)(array, *arguments), expected, rounding)

    return compare


@every_reduction
@every_dtype
def test_sizes_around_the_block(name, dtype, sample, like_numpy):
    for size in (1, 37, 256, 515):
        like_numpy(name, sample(size, dtype))


@every_reduction
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "ifc"], ids=str)
def test_all_negative_and_all_positive(name, dtype, like_numpy):
    values = np.arange(5, 40).astype(dtype)
    like_numpy(name, np.stack([-values, values]), 1)


@every_reduction
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "fc"], ids=str)
def test_nan_wins_wherever_it_is(name, dtype, sample, like_numpy):
    rows = sample((5, 300), dtype)
    rows[[0, 1, 2, 3], [0, 150, 299, 7]] = np.nan, np.nan, np.nan, -np.inf
    like_numpy(name, rows, 1)


@pytest.mark.parametrize("name", ["min", "max"])
def test_complex_ties_go_by_the_imaginary_part(name, like_numpy):
    like_numpy(name, np.array([1 + 2j, 1 - 5j, 1 + 7j, 1 + 0j]))
    like_numpy(name, np.array([1, complex(2, np.nan), 3]))


@every_reduction
@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), ()], ids=str)
def test_axes_of_a_strided_array(name, axis, sample, like_numpy):
    like_numpy(name, sample((6, 4, 5), np.int32)[::-2].transpose(1, 0, 2), axis)


@every_reduction
def test_no_dimensions_and_no_results(name, sample, like_numpy):
    like_numpy(name, sample((), np.float64))
    like_numpy(name, sample((0, 3), np.float64), 1)


@every_dtype
def test_an_empty_sum_is_zero(dtype, like_numpy):
    like_numpy("sum", np.empty(0, dtype))
    like_numpy("sum", np.empty((0, 3), dtype), 0)


def test_no_sum_is_a_negative_zero():
    assert not np.signbit(kernels.sum([-0.0, -0.0]))


def test_a_single_precision_sum_keeps_its_small_terms():
    assert kernels.sum(np.array([2**24, *[1] * 2048], np.float32)) == 2**24 + 2048


@every_dtype
def test_trace(dtype, sample, like_numpy):
    for shape in [(1, 1), (0, 0), (7, 9)]:
        like_numpy("trace", sample(shape, dtype))


@pytest.mark.parametrize("arguments", [(1,), (-2,), (9,), (0, 2, 0), (1, -1, 1)], ids=str)
def test_trace_offsets_and_axes(arguments, sample, like_numpy):
    like_numpy("trace", sample((4, 5, 3), np.int64), *arguments)


def test_trace_of_a_matrix_wider_than_the_block(sample, like_numpy):
    like_numpy("trace", sample((260, 260), np.int64))
