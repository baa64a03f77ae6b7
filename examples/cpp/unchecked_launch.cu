// Bug 2: nothing reads the launch's status, so a build for the wrong architecture returns zeros.
#include "common.h"

__global__ void iota(int *out) { out[threadIdx.x] = threadIdx.x; }

std::vector<int> arange(int count) {
    DeviceBuffer<int> out(count);
    check(cudaMemset(out, 0, count * sizeof(int)), "cudaMemset");
    iota<<<1, count>>>(out);
#ifdef FIXED
    check(cudaGetLastError(), "launch of iota in arange");
#endif
    return download<int>(out, count);
}

int main() {
    return report([] { return arange(4); });
}
