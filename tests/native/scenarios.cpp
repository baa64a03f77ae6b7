// Small programs over the fake driver: `scenarios NAME`. They print the statuses that they get.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "cuda_api.h"

static std::map<std::string, void (*)()> scenarios;
static char **arguments;

#define SCENARIO(name)                                                                                                 \
    void name();                                                                                                       \
    static bool name##_listed = (scenarios[#name] = name);                                                             \
    void name()

static int show(int status) { return std::printf("%d ", status), std::fflush(stdout), status; }
static int launch(const char *kernel, Handle stream = 0) { return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0); }

template <typename Function>
Function *look_up(const char *name, uint64_t flags = 0) {
    void *function;
    cuGetProcAddress_v2(name, &function, 13000, flags, nullptr);
    return (Function *)function;
}

namespace pool {
Handle grow(size_t size) {
    Handle memory = 0;
    show(cuMemAlloc_v2(&memory, size));  // in grow
    return memory;
}
}  // namespace pool

struct Stream {
    Handle handle = 0;
    bool checked;
    explicit Stream(bool checked = false) : checked(checked) { cuStreamCreate(&handle, 0); }
    void reset() {
        if (show(cuStreamDestroy_v2(handle)) && checked) throw std::runtime_error("cuStreamDestroy");
    }
    ~Stream() { reset(); }
};

SCENARIO(nothing) {}
SCENARIO(unchecked) { launch("k"), cuCtxSynchronize(); }

SCENARIO(allocations) {
    for (size_t size : {100, 200, 300}) cuMemFree_v2(pool::grow(size));  // in the loop
    cuMemFree_v2(pool::grow(400));                                       // after the loop
}

SCENARIO(odd_arguments) {
    IpcHandle ipc = {{3}};
    ipc.bytes[63] = 4;
    Handle event;
    show(cuTexRefSetMipmapLevelClamp(1, 2, 3));
    show(cuIpcOpenEventHandle(&event, ipc));
    show(cuTensorMapEncodeIm2col(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14));
}

SCENARIO(ways_in) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *unversioned = dlopen("libcuda.so", RTLD_LAZY);
    Handle memory;
    show(cuMemAlloc_v2(&memory, 1));
    for (void *library : {driver, unversioned}) show(((decltype(&cuMemAlloc_v2))dlsym(library, "cuMemAlloc_v2"))(&memory, 1));
    show(look_up<decltype(cuMemAlloc_v2)>("cuMemAlloc")(&memory, 1));
    void *found;
    look_up<decltype(cuGetProcAddress_v2)>("cuGetProcAddress")("cuMemAlloc", &found, 13000, 0, nullptr);
    show(((decltype(&cuMemAlloc_v2))found)(&memory, 1));
}

SCENARIO(newer_and_older) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    show(cuNewerThanTheCatalog(7));
    show(((decltype(&cuNewerThanTheCatalog))dlsym(driver, "cuNewerThanTheCatalog"))(8));
    show(look_up<decltype(cuNewerThanTheCatalog)>("cuNewerThanTheCatalog")(9));
    show(dlsym(driver, "cuMemCreate") != nullptr);
    show(look_up<void>("cuMemCreate") != nullptr);
}

SCENARIO(kernels) {
    show(launch("_ZN3ops6gatherIfEEvPT_"));
    show(launch("scatter"));
    show(cuEventRecord(0, 0));
    show(cuCtxSynchronize());
    show(cuEventRecord(0, 0));
    show(cuInit(0));
    show(fake_launches());
}

SCENARIO(leaks) {
    Handle array;
    ArrayShape shape = {10, 20, 0x20, 2};
    pool::grow(4096);
    cuArrayCreate_v2(&array, &shape);
    cuMemFree_v2(pool::grow(1));
    pool::grow(1ull << 41);
    for (Handle address : {0x10000, 0x20000}) cuMemMap(address, 0x10000, 0, 0, 0);
    cuMemUnmap(0x10000, 0x20000);
}

SCENARIO(exits_early) { pool::grow(1), std::exit(3); }

SCENARIO(bad_releases) {
    Handle memory = pool::grow(1);
    show(cuMemFree_v2(0));
    show(cuMemFree_v2(memory));  // first free
    Stream reuses_the_handle;
    Handle stream;
    cuStreamCreate(&stream, 0);
    show(cuStreamDestroy_v2(stream));  // first destroy
    fake_allocate(&memory);
    show(cuStreamDestroy_v2(stream));  // second destroy
    show(fake_live());
    show(cuMemFree_v2(0x9999));
}

SCENARIO(unhooked_allocation) {
    Handle memory = pool::grow(1);
    cuMemFree_v2(memory);
    fake_allocate(&memory);
    show(cuMemFree_v2(memory));
}

SCENARIO(unmaps_twice) {
    cuMemMap(0x10000, 0x10000, 0, 0, 0);
    for (int i = 0; i < 2; i++) show(cuMemUnmap(0x10000, 0x10000));
}

SCENARIO(outputs) {
    Handle memory = 7, stream = 7;
    cuMemAlloc_v2(&memory, 1), cuStreamCreate(&stream, 0);
    show(memory), show(stream);
}

SCENARIO(budget) {
    size_t free, total;
    Handle first = pool::grow(600);
    pool::grow(600);
    cuMemGetInfo_v2(&free, &total);
    show(free), show(total);
    cuMemFree_v2(first);
    pool::grow(1000);
}

SCENARIO(captures) {
    Handle stream, graph, memory;
    int status;
    LaunchConfig config = {};
    cuStreamCreate(&stream, 0);
    config.stream = stream;
    show(cuStreamBeginCapture_v2(stream, 0));
    show(cuMemAllocAsync(&memory, 1, stream));
    show(launch("plain", stream));
    show(cuLaunchKernelEx(&config, "extended", 0, 0));
    if (!show(cuStreamEndCapture(stream, &graph))) cuGraphDestroy(graph);
    cuStreamIsCapturing(stream, &status);
    show(status);
    cuStreamDestroy_v2(stream);
}

SCENARIO(per_thread_capture) {
    int status;
    cuStreamBeginCapture_v2_ptsz(0, 0);
    show(look_up<decltype(cuLaunchKernel)>("cuLaunchKernel", 2)("k", 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    cuStreamIsCapturing(2, &status);
    show(status);
}

SCENARIO(resets) {
    Handle context;
    cuDevicePrimaryCtxRetain(&context, 0);
    std::atexit([] { show(cuDevicePrimaryCtxRelease_v2(0)); });  // As the runtime does.
    pool::grow(1);
    cuDevicePrimaryCtxReset_v2(0);
    pool::grow(2);
}

SCENARIO(late_owners) {
    static Stream is_static;
    thread_local Stream is_thread_local;
    std::atexit([] { show(cuCtxSynchronize()); });
    Stream is_local;
    if (arguments[2]) std::exit(0);
}

SCENARIO(throwing_destructor) {
    static Stream checked(true), quiet;
}

SCENARIO(hangs) {
    cuInit(0);
    std::thread([] { pthread_setname_np(pthread_self(), "waiter"), show(0), pause(); }).join();
}

SCENARIO(threads) {
    std::atomic<int> failures(0);
    std::vector<std::thread> threads;
    for (const char *name : {"a", "b", "c", "d"})
        threads.emplace_back([&failures, name] {
            pthread_setname_np(pthread_self(), name);
            auto record = look_up<decltype(cuEventRecord)>("cuEventRecord");
            for (int i = 0; i < 5000; i++) {
                Handle memory;
                if (cuMemAlloc_v2(&memory, 8)) failures++;
                else cuMemFree_v2(memory);
                record(0, 0), launch(name);
            }
        });
    for (auto &thread : threads) thread.join();
    show(failures), show(fake_live());
}

SCENARIO(family) {
    Handle memory = pool::grow(1);
    if (!fork()) return cuMemFree_v2(memory), cuMemFree_v2(pool::grow(2)), _exit(0);
    wait(nullptr);
    if (!fork()) execl(arguments[0], arguments[0], "allocations", nullptr);
    wait(nullptr);
    show(cuMemFree_v2(memory));
}

// Ever new handles, and the resident memory in MiB.
SCENARIO(millions) {
    for (Handle i = 1; i <= std::stoul(arguments[2]) / 3; i++) cuMemHostRegister_v2(i, 1, 0), launch("k"), cuMemHostUnregister(i);
    int pages;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    show(pages * getpagesize() >> 20);
}

// The two callers leave the stack pointer the same, so only the return addresses tell them apart.
static void inner() { cuCtxSynchronize(); }
static void left() { inner(); }
static void right() { inner(); }
SCENARIO(twins) {
    for (int i = 0; i < 9; i++) (i % 3 ? left : right)();
}

int main(int, char **given) {
    arguments = given;
    scenarios.at(given[1])();
}
