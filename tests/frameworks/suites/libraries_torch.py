import pytest
import torch

from faultcuda import inject

CALLS = {
    "cublas=execution_failed,at=work": (lambda x: x @ x, "CUBLAS_STATUS_"),
    "cusolver=info": (torch.linalg.cholesky, "positive-definite"),
    "cufftXtExec=exec_failed": (torch.fft.fft, "CUFFT_EXEC_FAILED"),
    "cusparseSpMM=execution_failed": (lambda x: x.to_sparse_csr() @ x, "when calling `cusparseSpMM"),
}


def work(compute):
    return compute(torch.eye(8, device="cuda")).cpu()


@pytest.mark.parametrize("spec", CALLS)
def test_it_raises_its_own_error_and_then_works(spec):
    compute, message = CALLS[spec]
    expected = work(compute)
    with inject(f"{spec},times=always"), pytest.raises(RuntimeError, match=message):
        work(compute)
    assert torch.equal(work(compute), expected)


def test_cudnn_is_reached_in_its_parts(faultcuda):
    image = torch.ones(1, 1, 4, 4, device="cuda")
    with inject(cudnnBackendExecute="execution_failed", times="always"), pytest.raises(RuntimeError):
        torch.conv2d(image, image)
    assert faultcuda.fired
