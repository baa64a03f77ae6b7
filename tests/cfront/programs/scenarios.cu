// `scenarios NAME` does one thing that the tests watch from outside.
#include <dlfcn.h>
#include <unistd.h>

#include <thread>

#include "probes.h"

__global__ void put(int *p, int v) { *p = v; }

PROBE(leak_after_unmodelled_call) {
    cudaIpcMemHandle_t handle;
    for (int i = 0; i < 2; i++) SEE(cudaIpcGetMemHandle(&handle, ints()));
    std::abort();
}

PROBE(capture_into_a_graph_that_it_has) {
    cudaGraph_t graph;
    cudaStream_t stream = cudaStreamPerThread;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    SEE(cudaStreamEndCapture(stream, nullptr));
    OK(cudaGraphDestroy(graph));
}

PROBE(start_with_a_launch) {
    put<<<1, 1>>>(nullptr, 0);
    SEE(cudaGetLastError());
}

// One thread reports its error and exits. These fix the order in which another thread may run meanwhile.
static int report(cudaError_t status) { return status && std::fprintf(stderr, "%s\n", cudaGetErrorName(status)); }

PROBE(exit_while_another_thread_starts) {
    static bool has_failed;
    std::atexit([] { std::thread([] { has_failed && report(cudaMemset(nullptr, 0, 0)); }).join(); });
    OK(cudaFree(nullptr));
    void *pointer;
    if ((has_failed = report(cudaMalloc(&pointer, 8)))) std::exit(1);
    cudaFree(pointer);
}

PROBE(exit_while_another_thread_works) {
    static bool has_failed;
    for (int i = 0; i < 2; i++) {
        std::thread([] {
            void *pointer;
            OK(cudaMemset(nullptr, 0, 0));
            if (!has_failed && !(has_failed = report(cudaMalloc(&pointer, 8)))) cudaFree(pointer);
        }).join();
    }
    if (has_failed) std::exit(1);
}

PROBE(wait_in_a_call) {
    OK(cudaLaunchHostFunc(0, [](void *) { std::puts("waiting"), std::fflush(stdout), sleep(100); }, nullptr));
    OK(cudaDeviceSynchronize());
}

PROBE(wait_outside_a_call) {
    OK(cudaFree(ints()));
    std::puts("waiting"), std::fflush(stdout), sleep(100);
}

PROBE(hang_on_failure) {
    void *pointer;
    if (cudaMalloc(&pointer, 8)) pause();
    cudaFree(pointer);
}

PROBE(touch_device_memory) { SEE(*ints()); }

PROBE(stray_kernel) {
    put<<<1, 1>>>(ints() + 1, 0);
    SEE(cudaDeviceSynchronize());
}

PROBE(worker_frees_twice_on_failure) {
    std::thread([] {
        int *pointer = ints();
        put<<<1, 1>>>(pointer, 1);
        if (cudaGetLastError()) cudaFree(pointer);
        cudaFree(pointer);  // again
    }).join();
}

PROBE(start_twice) {
    void *pointer;
    SEE(cudaMalloc(&pointer, 8));
    SEE(cudaMalloc(&pointer, 8));
}

PROBE(free_whatever_malloc_left) {
    void *pointer = &pointer;
    cudaError_t status = cudaMalloc(&pointer, 8);
    cudaFree(pointer);
    std::exit(status);
}

PROBE(registered_memory_behind_a_host_function) {
    static int values[1024];
    int *mapped;
    OK(cudaHostRegister(values, sizeof values, 0) || cudaHostGetDevicePointer(&mapped, values, 0));
    put<<<1, 1>>>(mapped, 1);
    OK(cudaLaunchHostFunc(0, [](void *) { usleep(100000); }, nullptr));
    put<<<1, 1>>>(mapped, 7);
    values[1] = 8;
    usleep(400000);
    OK(cudaStreamSynchronize(0));
    SEE(values[0]);
    SEE(values[1]);
}

PROBE(start_on_many_threads) {
    std::thread threads[8];
    for (auto &thread : threads) thread = std::thread([] { OK(cudaFree(0)); });
    for (auto &thread : threads) thread.join();
}

PROBE(hardware) {
    cudaDeviceProp properties;
    int count;
    OK(cudaGetDeviceCount(&count) || cudaGetDeviceProperties(&properties, count - 1));
    std::printf("%d %d.%d %zu\n", count, properties.major, properties.minor, properties.totalGlobalMem);
    put<<<1, 1>>>(ints(), 1);
    SEE(cudaGetLastError());
}

PROBE(launch_on_another_device) {
    cudaStream_t of_first = new_stream();
    int *p = ints();
    for (int device : {1, 0}) {
        OK(cudaSetDevice(device));
        put<<<1, 1, 0, of_first>>>(p, 7 + device);
        AFTER(cudaGetLastError(), first(p));
    }
    OK(cudaFree(p) || cudaStreamDestroy(of_first));
}

PROBE(plugin) {
    for (int round = 1; round <= 2; round++) {
        void *library = dlopen(std::getenv("PLUGIN"), RTLD_NOW);
        int result = 0;
        AFTER(((int (*)(int, int *))dlsym(library, "square"))(round + 2, &result), result);
        dlclose(library);
    }
}

int main(int, char **arguments) { probes().at(arguments[1])(); }
