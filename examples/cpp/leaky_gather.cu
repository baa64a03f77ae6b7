// Bug 3: the launch is checked now, and the check throws past the frees.
#include "common.h"

template <typename T>
__global__ void gather(T *out, const T *source, const int *indices, const int *stride) {
    out[threadIdx.x] = source[indices[threadIdx.x] * *stride];
}

std::vector<int> take(const std::vector<int> &source, const std::vector<int> &indices, int stride) {
#ifdef FIXED
    DeviceBuffer<int> on_source(source.size()), on_indices(indices.size()), on_stride(1), out(indices.size());
#else
    int *on_source, *on_indices, *on_stride, *out;
    check(cudaMalloc(&on_source, source.size() * sizeof(int)), "cudaMalloc");
    check(cudaMalloc(&on_indices, indices.size() * sizeof(int)), "cudaMalloc");
    check(cudaMalloc(&on_stride, sizeof(int)), "cudaMalloc");
    check(cudaMalloc(&out, indices.size() * sizeof(int)), "cudaMalloc");
#endif
    upload<int>(on_source, source);
    upload<int>(on_indices, indices);
    upload<int>(on_stride, {stride});
    gather<int><<<1, indices.size()>>>(out, on_source, on_indices, on_stride);
    check(cudaGetLastError(), "launch of gather in take");
    std::vector<int> result = download<int>(out, indices.size());
#ifndef FIXED
    for (int *temporary : {on_source, on_indices, on_stride, out}) cudaFree(temporary);
#endif
    return result;
}

int main() {
    return report([] { return take({10, 11, 12, 13, 14, 15}, {2, 0, 1}, 2); });
}
