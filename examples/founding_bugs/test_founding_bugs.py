"""Each test fails on before.py and passes on after.py: pytest -p faultcuda -k before, then -k after."""

import after
import before
import numpy as np
import pytest

from faultcuda import inject
from faultcuda.raii import CudaError

pytestmark = pytest.mark.parametrize("library", [before, after], ids=["before", "after"])


@inject(exit="unloading")
def test_late_destructor_is_quiet(library):
    library.default_stream().synchronize()  # The stream is thread-local, so it dies as the process exits.


@inject(launch="no_kernel_image")
def test_rejected_launch_is_reported(library):
    try:
        result = library.arange(8)
    except CudaError as error:
        print("reported:", error)
    else:
        assert result.tolist() == list(range(8))


@inject(launch="no_kernel_image", kernel="gather*")
def test_rejected_launch_frees_its_temporaries(library):
    with pytest.raises(CudaError, match="gather"):
        library.gather(np.arange(100, dtype=np.float32), np.array([7, 1, 4], np.int32))


@inject(cusolverDnDgetrf="info")
def test_singular_matrix_frees_the_solver(library):
    with pytest.raises(np.linalg.LinAlgError):
        library.solve(np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2]))
