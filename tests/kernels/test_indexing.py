import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from seeds import seeded

import faultcuda_kernels as kernels
from faultcuda_kernels import DTYPES

every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
both_forms = pytest.mark.parametrize("order", "CF", ids=["contiguous", "strided"])
quick = seeded(max_examples=40, suppress_health_check=list(HealthCheck))
INDICES = [[4, 0, -1, 2, 2], slice(None, None, -2)]


def outer(array, indices):
    """What NumPy needs for the same selection."""
    return np.ix_(*(np.arange(extent)[index] for extent, index in zip(array.shape, indices, strict=False)))


def scattered(target, indices, values):
    result = target.copy()
    result[outer(target, indices)] = values
    return result


@st.composite
def views(draw):
    """Arrays of up to four dimensions, with any steps and any order of axes."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    steps = [slice(None, None, draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape]
    return array[(*steps, ...)].transpose(draw(st.permutations(range(len(shape)))))


@st.composite
def selections(draw):
    array = draw(views())
    return array, [
        draw(st.slices(extent) | st.lists(st.integers(-extent, extent - 1), max_size=6)) if extent else []
        for extent in array.shape[: draw(st.integers(0, array.ndim))]
    ]


@every_dtype
@both_forms
def test_gather(dtype, order, sample, agree):
    source = np.asarray(sample((5, 7, 15), dtype), order=order)
    agree(kernels.gather(source, INDICES), source[outer(source, INDICES)])


@every_dtype
@both_forms
def test_scatter(dtype, order, sample, agree):
    indices = [[4, 0, -1, 2, 1], slice(None, None, -2)]
    target, values = sample((6, 7, 15), dtype), np.asarray(sample((5, 4, 15), dtype), order=order)
    before = target.copy()
    agree(kernels.scatter(target, indices, values), scattered(target, indices, values))
    agree(target, before)


@every_dtype
def test_permute(dtype, sample, agree):
    array = sample((5, 7, 9), dtype)
    permuted = kernels.permute(array, (2, 0, -2))
    agree(permuted, array.transpose(2, 0, 1))
    assert permuted.flags.c_contiguous


@quick
@given(selections())
def test_gather_of_any_view(agree, selection):
    source, indices = selection
    agree(kernels.gather(source, indices), np.asarray(source[outer(source, indices)]))


@quick
@given(selections(), st.booleans())
def test_scatter_into_any_view(agree, selection, scalar):
    target, indices = selection
    selected = np.asarray(target[outer(target, indices)])
    values = -1 if scalar else -1 - np.arange(selected.size).reshape(selected.shape)
    agree(kernels.scatter(target, indices, values), scattered(target, indices, values))


@quick
@given(views())
def test_permute_of_any_view(agree, array):
    agree(kernels.permute(array), array.T)


def test_scatter_drops_the_leading_single_axes_of_its_values():
    assert kernels.scatter(np.zeros(3), [[2, 0]], [[[5, 6]]]).tolist() == [6, 0, 5]


def test_the_last_of_many_writes_to_one_element_wins():
    assert kernels.scatter(np.zeros(2, np.int32), [[1] * 1000], np.arange(1000)).tolist() == [0, 999]


def test_nan_payloads_and_signed_zeros_survive():
    bits = np.array([0x7FC01234, 0xFFA00001, 0x80000000], np.uint32)
    assert kernels.gather(bits.view(np.float32), [[2, 1, 0]]).view(np.uint32).tolist() == bits[::-1].tolist()
