import numpy as np
import pytest

import faultcuda_kernels as kernels
from faultcuda_kernels import DTYPES

UFUNCS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide, "modulo": np.remainder}
every_operation = pytest.mark.parametrize("name", UFUNCS)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@pytest.fixture
def like_numpy(agree):
    def compare(name, a, b):
        try:
            with np.errstate(all="ignore"):
                expected = UFUNCS[name](a, b)
        except (TypeError, OverflowError) as refusal:
            with pytest.raises(type(refusal)):
                getattr(kernels, name)(a, b)
            return
        # NumPy may fuse the products of complex numbers. All else is exact.
        agree(getattr(kernels, name)(a, b), expected, rounding=4 * (expected.dtype.kind == "c"))

    return compare


def special_values(dtype):
    if dtype.kind in "iu":
        return [*np.array([0, 1, 2, 7, -1, -7]).astype(dtype), np.iinfo(dtype).min, np.iinfo(dtype).max]
    reals = [0.0, -0.0, 1.0, -7.5, 2.5, np.inf, -np.inf, np.nan]
    if dtype.kind == "f":
        return [*reals, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
    return [*reals, 2j, 3 - 4j, complex(1, np.nan)] if dtype.kind == "c" else [False, True]


@every_operation
@every_dtype
def test_a_size_that_is_no_multiple_of_the_block(name, dtype, sample, like_numpy):
    like_numpy(name, sample(300, dtype), sample(300, dtype))


@every_operation
@every_dtype
def test_every_pair_of_special_values(name, dtype, like_numpy):
    values = np.array(special_values(dtype), dtype)
    like_numpy(name, values[:, None], values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_zero_remainder_has_the_sign_of_the_divisor(dtype):
    remainders = kernels.modulo(np.array([4, -4, 4, -4], dtype), np.array([2, 2, -2, -2], dtype))
    assert np.signbit(remainders).tolist() == [False, False, True, True]


@every_dtype
def test_promotion_with_every_other_dtype(dtype, sample, like_numpy):
    for position, other in enumerate(DTYPES):
        for name in {"add", list(UFUNCS)[(position + DTYPES.index(dtype)) % len(UFUNCS)]}:
            like_numpy(name, sample(9, dtype), sample(9, other))


@every_dtype
@pytest.mark.parametrize("scalar", [True, 3, -3, 2.5, 1 - 2j, np.float32(0.1), np.int64(70000)], ids=repr)
def test_scalars_on_either_side(dtype, scalar, sample, like_numpy):
    like_numpy("subtract", sample(5, dtype), scalar)
    like_numpy("divide", scalar, sample(5, dtype))


@every_operation
@pytest.mark.parametrize(("a", "b"), [((), ()), ((1,), (1,)), ((0,), (0,)), ((3, 0), (1,)), ((2, 1, 3), (4, 1))])
def test_shapes_broadcast(name, a, b, sample, like_numpy):
    like_numpy(name, sample(a, np.int32), sample(b, np.float32))


@every_operation
def test_strided_operands(name, sample, like_numpy):
    a, b = sample((8, 9), np.int16), sample((5, 12), np.float64)
    like_numpy(name, a[::-2, 1:6], b.T[::3, ::-1])


def test_views_that_cannot_be_copied_as_they_lie(sample, like_numpy):
    records = np.zeros(6, [("flag", "u1"), ("value", "f4")])
    records["value"] = sample(6, np.float32)
    like_numpy("add", records["value"], sample((6, 1000), np.float32)[:, 0])


def test_lists_and_python_numbers(like_numpy):
    like_numpy("add", [1, 2], [[0.5], [1.5]])
    like_numpy("multiply", 3, 4)
    like_numpy("modulo", -7.0, 2)
