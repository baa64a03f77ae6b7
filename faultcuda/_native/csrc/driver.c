/* What the shim itself asks of the real driver. A driver that lacks a function is taken to have refused it. */
#include "shim.h"

#include <dlfcn.h>

#define NEEDED(X)                                                                                                      \
    X(cuCtxGetCurrent, uint64_t *)                                                                                     \
    X(cuCtxPushCurrent_v2, uint64_t)                                                                                   \
    X(cuCtxPopCurrent_v2, uint64_t *)                                                                                  \
    X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                                              \
    X(cuMemGetAddressRange_v2, uint64_t *, size_t *, uint64_t)                                                         \
    X(cuFuncGetName, const char **, uint64_t)                                                                          \
    X(cuKernelGetName, const char **, uint64_t)                                                                        \
    X(cuStreamIsCapturing, uint64_t, int *)                                                                            \
    X(cuStreamQuery, uint64_t)                                                                                         \
    X(cuStreamEndCapture, uint64_t, uint64_t *)
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
#define FIND(name, ...) driver.name = dlsym(library, #name);
#define SUCCEEDS(name, ...) (driver.name && driver.name(__VA_ARGS__) == 0)

static struct {
    NEEDED(DECLARE)
} driver;

void find_driver(void) {
    void *library = dlopen(DRIVER_LINK, RTLD_LAZY);
    if (library) { NEEDED(FIND) }
}

uint64_t current_context(void) {
    uint64_t context;
    return SUCCEEDS(cuCtxGetCurrent, &context) ? context : 0;
}

bool has_primary_context(int device) {
    unsigned flags;
    int active;
    return SUCCEEDS(cuDevicePrimaryCtxGetState, device, &flags, &active) && active;
}

bool is_allocation(uint64_t address) {
    uint64_t base;
    size_t size;
    return SUCCEEDS(cuMemGetAddressRange_v2, &base, &size, address) && base == address;
}

/* A launch takes either of two kinds of handle. */
const char *kernel_name(uint64_t kernel) {
    const char *name;
    return SUCCEEDS(cuFuncGetName, &name, kernel) || SUCCEEDS(cuKernelGetName, &name, kernel) ? name : "";
}

bool is_capturing(uint64_t stream) {
    int status;
    return SUCCEEDS(cuStreamIsCapturing, stream, &status) && status;
}

/* A query is illegal during a capture. */
void invalidate_capture(uint64_t stream) { (void)SUCCEEDS(cuStreamQuery, stream); }

/* Invalidated, it yields no graph, and so cannot yield one that is the program's. */
void discard_capture(uint64_t stream) {
    uint64_t graph;
    invalidate_capture(stream);
    (void)SUCCEEDS(cuStreamEndCapture, stream, &graph);
}

void call_in_context(uint64_t context, const struct call *call) {
    bool pushed = context && SUCCEEDS(cuCtxPushCurrent_v2, context);
    forward(call);
    if (pushed) (void)SUCCEEDS(cuCtxPopCurrent_v2, &context);
}
