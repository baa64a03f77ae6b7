// A library with bugs, as an extension module would have them. Python calls it through ctypes.
#include <unistd.h>

#include <stdexcept>

#include "cuda_api.h"

static int launch() { return cuLaunchKernel("gather", 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); }

struct CheckedStream {
    Handle handle = 0;
    int status = cuStreamCreate(&handle, 0);
    void reset() {
        if (!status && cuStreamDestroy_v2(handle)) throw std::runtime_error("cuStreamDestroy");
    }
    ~CheckedStream() { reset(); }
};

extern "C" {

long allocate(size_t size) {
    Handle memory;
    int status = cuMemAlloc_v2(&memory, size);
    return status ? -status : memory;
}

int release(Handle memory) { return cuMemFree_v2(memory); }
int synchronize() { return cuCtxSynchronize(); }

int clean() {
    long memory = allocate(64);
    if (memory < 0) return -memory;
    int status = launch();
    release(memory);
    return status;
}

int leaks() {
    long memory = allocate(64);
    if (memory < 0) return -memory;
    if (int status = launch()) return status;
    return release(memory);
}

int aborts() { return CheckedStream().status; }

int hangs() {
    if (launch()) for (;;) pause();
    return 0;
}

int aborts_at_exit() {
    static CheckedStream stream;
    return stream.status;
}
}
