// Uses of faultcuda.hpp: `scopes NAME...`. Each prints its name, and then what it saw.
#include <pthread.h>

#include <faultcuda.hpp>
#include <iostream>
#include <map>
#include <optional>
#include <thread>

using faultcuda::inject;

static std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                                                                 \
    void name();                                                                                                       \
    static bool name##_listed = (scenarios[#name] = name);                                                             \
    void name()

__global__ void first_kernel() {}
__global__ void second_kernel() {}

static void show(size_t number) { std::cout << ' ' << number; }

static void allocate(size_t size = 8) {
    void *memory = nullptr;
    show(cudaMalloc(&memory, size));
    cudaFree(memory);
    cudaGetLastError();
}

void allocate_for_a_pool() { allocate(); }

static std::string refusal_of(const std::string &spec) try {
    inject fault(spec);
    return "";
} catch (const faultcuda::error &error) {
    return error.what();
}

SCENARIO(counted) {
    allocate();
    {
        inject fault("malloc=oom,nth=2,times=2");
        for (int i = 0; i < 4; i++) allocate();
        show(fault.fired());
    }
    try {
        inject fault("malloc=oom,times=always");
        allocate();
        throw 0;
    } catch (int) {
        allocate();
    }
}

SCENARIO(selected) {
    inject large("malloc=invalid_value,min_size=1KiB"), pool("cudaMalloc=oom,at=allocate_for_a_pool");
    allocate(), allocate_for_a_pool(), allocate(1024);
    inject kernel("launch=no_kernel_image,kernel=second*");
    first_kernel<<<1, 1>>>();
    show(cudaGetLastError());
    second_kernel<<<1, 1>>>();
    show(cudaGetLastError());
}

SCENARIO(budget) {
    inject fault("memory_limit=1KiB");
    allocate(1024), allocate(1024), allocate(1025);
}

SCENARIO(overlapping) {
    std::optional<inject> outer(std::in_place, "malloc=oom,nth=2");
    inject inner("malloc=invalid_value,create=oom,times=3");
    allocate(), allocate();
    show(outer->fired());
    outer.reset();
    allocate(), allocate();
    cudaStream_t stream;
    show(cudaStreamCreate(&stream)), cudaGetLastError();
    show(inner.fired());
}

SCENARIO(threads) {
    inject named("malloc=oom,thread=loader"), any("malloc=invalid_value,nth=3");
    allocate();
    std::thread([] { pthread_setname_np(pthread_self(), "loader"), allocate(), allocate(); }).join();
    std::vector<std::thread> workers;
    size_t fired[4] = {};
    for (size_t i = 0; i < 4; i++)
        workers.emplace_back([&fired, i] {
            const std::string name = "worker" + std::to_string(i);
            pthread_setname_np(pthread_self(), name.c_str());
            for (int round = 0; round < 5; round++) {
                inject own("malloc=oom,thread=" + name);
                void *memory;
                fired[i] += cudaMalloc(&memory, 8) == cudaErrorMemoryAllocation && own.fired() == 1;
            }
        });
    for (size_t i = 0; i < 4; i++) workers[i].join(), show(fired[i]);
}

SCENARIO(live) {
    void *before, *inside;
    cudaStream_t stream;
    cudaMalloc(&before, 16);
    inject fault("malloc=oom,nth=2");
    cudaMalloc(&inside, 32);  // live memory
    cudaStreamCreate(&stream);
    allocate();
    show(faultcuda::live().size());
    for (const faultcuda::call &each : fault.live()) std::cout << ' ' << each.resource << ':' << each.size;
    show(fault.live().at(0).handle == reinterpret_cast<std::uintptr_t>(inside));
    std::cerr << fault.live().at(0) << '\n';
    cudaFree(inside), cudaStreamDestroy(stream);
    show(fault.live().size());
    cudaFree(before);
}

SCENARIO(sticky) {
    {
        inject fault("sync=illegal_address");
        show(cudaDeviceSynchronize()), allocate();
    }
    allocate();
}

SCENARIO(refused) {
    for (const char *spec : {"maloc=oom", "malloc=oom,nth=0", "", "streams=late", "exit=unloading", "malloc=oom,isolate"})
        std::cerr << refusal_of(spec) << '\n';
    std::optional<inject> faults[63];
    for (auto &each : faults) each.emplace("malloc=oom");
    std::cerr << refusal_of("copy=unknown,sync=unknown") << '\n';
    inject last("malloc=oom");
    allocate(), show(last.fired());
}

SCENARIO(leaky) {
    inject fault("malloc=oom,nth=2");
    void *first, *second;
    if (cudaMalloc(&first, 24) || cudaMalloc(&second, 8)) return;
    cudaFree(first), cudaFree(second);
}

SCENARIO(idle) { inject fault("copy=unknown"); }

int main(int count, char **names) try {
    for (int i = 1; i < count; i++) std::cout << names[i], scenarios.at(names[i])(), std::cout << std::endl;
} catch (const faultcuda::error &error) {
    std::cerr << error.what() << '\n';
    return 3;
}
