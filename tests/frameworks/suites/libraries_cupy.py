import cupy
import cupyx
import numpy as np
import pytest

from faultcuda import inject

CALLS = {
    "cublas=execution_failed": (lambda x: x @ x, "CUBLAS_STATUS_EXECUTION_FAILED"),
    "cusolver=info": (cupy.linalg.cholesky, "devInfo"),
    "cufftExecZ2Z=exec_failed": (cupy.fft.fft, "CUFFT_EXEC_FAILED"),
    "curandGenerateUniformDouble=launch_failure": (lambda x: cupy.random.RandomState(1).rand(2), "LAUNCH_FAILURE"),
}


@pytest.mark.parametrize("spec", CALLS)
def test_it_raises_its_own_error_and_then_works(spec):
    compute, message = CALLS[spec]
    expected = compute(cupy.eye(8)).get()
    with inject(spec), cupyx.errstate(linalg="raise"), pytest.raises(Exception, match=message):
        compute(cupy.eye(8))
    np.testing.assert_array_equal(compute(cupy.eye(8)).get(), expected)
