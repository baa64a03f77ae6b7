"""What the library has both before and after its fixes."""

from functools import cache

from faultcuda.raii import Module

SOURCE = """
extern "C" __global__ void gather(float *out, const float *source, const int *indices, const int *stride) {
    out[threadIdx.x] = source[indices[threadIdx.x] * *stride];
}
extern "C" __global__ void iota(int *out) { out[threadIdx.x] = threadIdx.x; }
"""


@cache
def kernel(name):
    return Module(SOURCE).kernel(name)
