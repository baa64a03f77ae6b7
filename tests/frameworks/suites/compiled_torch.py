"""Kernels that are compiled from the user's source run from their PTX."""

import pytest
import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load_inline

from faultcuda import inject

KERNEL = """
__global__ void triple(float *values) { values[threadIdx.x] *= 3; }
int launch(float *values, int count, void *stream) {
    triple<<<1, count, 0, (cudaStream_t)stream>>>(values);
    return cudaGetLastError();
}
"""
OPERATOR = """
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>
int launch(float *, int, void *);
TORCH_LIBRARY(own, library) {
    library.def("triple", [](at::Tensor values) {
        int status = launch(values.data_ptr<float>(), values.numel(), c10::cuda::getCurrentCUDAStream());
        C10_CUDA_CHECK(cudaError_t(status));
    });
}
"""


@triton.jit
def doubling(values, count, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    tl.store(values + places, 2 * tl.load(values + places, mask=places < count), mask=places < count)


def test_an_extension(tmp_path):
    options = {"is_python_module": False, "no_implicit_headers": True, "extra_cuda_cflags": ["-arch=sm_90"]}
    load_inline("own", OPERATOR, KERNEL, build_directory=str(tmp_path), **options)
    torch.ops.own.triple(values := torch.arange(4.0, device="cuda"))
    assert (values + 1).tolist() == [1, 4, 7, 10]
    with inject(launch="no_kernel_image", kernel="triple"), pytest.raises(RuntimeError, match="no kernel image"):
        torch.ops.own.triple(values)
    del values


def test_triton():
    doubling[(1,)](values := torch.arange(3.0, device="cuda"), 3, BLOCK=4)
    assert values.tolist() == [0, 2, 4]


def test_torch_compile():
    values = torch.arange(10.0)
    compiled = torch.compile(lambda values: (values.sin() * 2).sum())
    assert compiled(values.cuda()).item() == pytest.approx((values.sin() * 2).sum().item(), abs=1e-5)
