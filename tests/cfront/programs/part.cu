// One part of a process. Each part that links this has its own kernel, variable and copy of the runtime.
#include <cstdio>

static __device__ int base = 40;
static __global__ void add(int value, int *out) { *out = base + value; }

// This calls CUDA before main, and in a linked library before any preloaded one has started.
static struct Early {
    int *buffer = nullptr;
    Early() { cudaMalloc(&buffer, sizeof *buffer); }
} early;

extern "C" int PART(int value) {
    int result = -1;
    add<<<1, 1>>>(value, early.buffer);
    if (int status = cudaGetLastError()) return -status;
    if (int status = cudaMemcpy(&result, early.buffer, sizeof result, cudaMemcpyDeviceToHost)) return -status;
    return result;
}
