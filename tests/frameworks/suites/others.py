"""Each function doubles four numbers with one package."""

import os

import numpy as np
import pytest

from faultcuda import inject

VALUES = np.arange(4, dtype="f4")


def tinygrad():
    os.environ["DEV"] = "CUDA"
    from tinygrad import Tensor

    return (Tensor(VALUES) * 2).numpy()


def pycuda():
    import pycuda.autoinit
    import pycuda.gpuarray

    return (pycuda.gpuarray.to_gpu(VALUES) * 2).get()


def mlx():
    import mlx.core as mx

    assert mx.default_device() == mx.gpu
    return np.array((mx.array(VALUES)[None] @ (2 * mx.eye(4)))[0])


def nvmath():
    from nvmath.linalg.advanced import matmul

    return matmul(VALUES[None], 2 * np.eye(4, dtype="f4"))[0]


def rmm():
    from rmm import DeviceBuffer

    return np.frombuffer(DeviceBuffer.to_device((2 * VALUES).tobytes()).tobytes(), "f4")


@pytest.mark.parametrize("doubled", [tinygrad, pycuda, mlx, nvmath, rmm])
def test_it_computes(doubled):
    assert doubled().tolist() == [0, 2, 4, 6]


@pytest.mark.faultcuda_accept("leak", reason="these keep their caches and their last error")
@pytest.mark.parametrize(
    ("doubled", "calls"), [(tinygrad, "launch"), (pycuda, "launch"), (nvmath, "cublasLtMatmul"), (rmm, "copy")]
)
def test_its_calls_can_be_failed(doubled, calls):
    with inject(**{calls: "invalid_value"}), pytest.raises(Exception, match=r"(?i)invalid|error: 1$"):
        doubled()
