import numpy as np
import pytest


@pytest.fixture
def sample():
    """Makes seeded arrays of any dtype. Integers span their whole range, so arithmetic on them wraps around."""
    rng = np.random.default_rng(7)

    def make(shape, dtype):
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
        real, imaginary = rng.normal(0, 100, shape), rng.normal(0, 100, shape)
        return np.asarray({"b": real > 0, "f": real, "c": real + 1j * imaginary}[dtype.kind], dtype)

    return make


@pytest.fixture
def agree():
    """Asserts equal shape, dtype and values. Only with `rounding` may floats differ, by that many epsilons."""

    def compare(actual, expected, rounding=0):
        assert (type(actual), actual.shape, actual.dtype) == (type(expected), expected.shape, expected.dtype)
        if rounding and expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, rtol=rounding * np.finfo(expected.dtype).eps)
        else:
            np.testing.assert_array_equal(actual, expected)

    return compare
