import numpy as np
import pytest

from faultcuda.raii import DeviceBuffer, Module

SOURCE = """
struct Pair { char tag; double value; };
template <class T> __global__ void fill(T *out, T value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
extern "C" __global__ void increment(int *counter, int step) { *counter += step; }
extern "C" __global__ void unpack(double *out, Pair pair) { *out = pair.tag + pair.value; }
extern "C" __global__ void nothing() {}
extern "C" __global__ void reverse(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}
"""


@pytest.fixture(scope="session")
def load_module():
    return lambda: Module(SOURCE, ["fill<int>", "fill<double>"])


@pytest.fixture(scope="module")
def module(load_module):
    with load_module() as loaded:
        yield loaded


@pytest.fixture(scope="module")
def fill(module):
    return module.kernel("fill<int>")


@pytest.fixture(scope="module")
def increment(module):
    return module.kernel("increment")


@pytest.fixture
def counter():
    with DeviceBuffer.from_array(np.int32(0)) as buffer:
        yield buffer
