// Probes of CUDA's behaviour. `probes` lists them, and `probes NAME` prints what one of them sees.
#pragma once
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

inline std::map<std::string, void (*)()> &probes() {
    static std::map<std::string, void (*)()> all;
    return all;
}

#define PROBE(name)                                                                                                    \
    static void name();                                                                                                \
    static const bool name##_is_listed = (probes()[#name] = name);                                                     \
    static void name()
#define SEE(value) std::printf("%s = %lld\n", #value, (long long)(value))
#define AFTER(call, value) (SEE(call), SEE(value))
#define OK(call) ((call) ? (std::printf("%s failed\n", #call), std::exit(1)) : void())

constexpr size_t HUGE_SIZE = size_t(1) << 46;
constexpr auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost;

inline int *ints(size_t count = 1) {
    int *pointer;
    OK(cudaMalloc(&pointer, count * sizeof(int)));
    OK(cudaMemset(pointer, 0, count * sizeof(int)));
    return pointer;
}

inline int first(const int *pointer) {
    int value;
    OK(cudaMemcpy(&value, pointer, sizeof value, D2H));
    return value;
}

inline cudaStream_t new_stream() {
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    return stream;
}

void launch_for_old_gpu(int *);
