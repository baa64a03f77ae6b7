// Each program here has one of the three founding bugs, and -DFIXED builds it with the fix:
//
//     nvcc -g leaky_gather.cu -o leaky_gather && faultcuda sweep -- ./leaky_gather
#pragma once
#include <cuda_runtime.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(cudaError_t status, const char *what) {
    if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}

template <typename T>
class DeviceBuffer {
  public:
    explicit DeviceBuffer(size_t count) {
        if (count) check(cudaMalloc(&data_, count * sizeof(T)), "cudaMalloc");
    }
    DeviceBuffer(const DeviceBuffer &) = delete;
    DeviceBuffer &operator=(const DeviceBuffer &) = delete;
    ~DeviceBuffer() { cudaFree(data_); }
    operator T *() const { return data_; }

  private:
    T *data_ = nullptr;
};

template <typename T>
void upload(T *target, const std::vector<T> &values) {
    check(cudaMemcpy(target, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), "upload");
}

template <typename T>
std::vector<T> download(const T *source, size_t count) {
    std::vector<T> values(count);
    check(cudaMemcpy(values.data(), source, count * sizeof(T), cudaMemcpyDeviceToHost), "download");
    return values;
}

// Prints what `compute` returns, or the error that it throws.
template <typename Compute>
int report(Compute compute) {
    try {
        for (int value : compute()) std::printf("%d\n", value);
        return 0;
    } catch (const std::runtime_error &error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
