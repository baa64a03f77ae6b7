import numpy as np
import pytest

import faultcuda_kernels as kernels
from faultcuda import inject


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 0)])
def test_solve_agrees_with_numpy(sample, agree, dtype, shape):
    matrix, sides = sample((5, 5), dtype), sample(shape, dtype)
    agree(kernels.solve(matrix, sides), np.linalg.solve(matrix, sides), rounding=5000)


@inject(cusolverDnDgetrf="info")
def test_a_reported_singularity_raises_and_leaks_nothing():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        kernels.solve(np.eye(2), [1, 2])


def test_a_singular_matrix_raises():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        kernels.solve([[1, 2], [2, 4]], [1, 2])


@pytest.mark.parametrize(("a", "b"), [((2, 3), (2,)), ((2, 2), (3,)), ((2, 2, 2), (2,)), ((2, 2), ())])
def test_shapes_that_do_not_fit_are_refused(a, b):
    with pytest.raises(ValueError, match="a must be square"):
        kernels.solve(np.ones(a), np.ones(b))
