// Falls back to managed memory. With the argument "forget", it leaves the failure as the last error.
#include <cstring>

template <class T> __global__ void fill(T *out) { out[threadIdx.x] = threadIdx.x; }

static int *allocate(bool forget) {
    int *memory = nullptr;
    if (cudaMalloc(&memory, 64) == cudaSuccess) return memory;
    if (!forget) cudaGetLastError();
    return cudaMallocManaged(&memory, 64) == cudaSuccess ? memory : nullptr;
}

int main(int count, char **words) {
    int *memory = allocate(count > 1 && !strcmp(words[1], "forget"));
    if (!memory) return 1;
    fill<<<1, 8>>>(memory);
    int status = cudaGetLastError();
    cudaFree(memory);
    return status;
}
