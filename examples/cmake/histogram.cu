#include "histogram.h"

#include <memory>
#include <stdexcept>

static void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T>
static auto on_device(size_t count) {
    T *pointer;
    check(cudaMalloc(&pointer, count * sizeof(T)));
    return std::unique_ptr<T, cudaError_t (*)(void *)>(pointer, cudaFree);
}

__global__ void count(const unsigned char *text, size_t size, unsigned *bins) {
    for (size_t i = threadIdx.x; i < size; i += blockDim.x) atomicAdd(&bins[text[i]], 1);
}

std::vector<unsigned> histogram(const std::string &text) {
    std::vector<unsigned> result(256);
    if (text.empty()) return result;
    auto input = on_device<unsigned char>(text.size());
    auto bins = on_device<unsigned>(result.size());
    check(cudaMemcpy(input.get(), text.data(), text.size(), cudaMemcpyHostToDevice));
    check(cudaMemset(bins.get(), 0, result.size() * sizeof(unsigned)));
    count<<<1, 128>>>(input.get(), text.size(), bins.get());
#ifdef LEAKY
    unsigned char *unowned = input.release();
    check(cudaGetLastError());
    cudaFree(unowned);
#endif
    check(cudaGetLastError());
    check(cudaMemcpy(result.data(), bins.get(), result.size() * sizeof(unsigned), cudaMemcpyDeviceToHost));
    return result;
}
