/* What the shim itself asks of the real driver. A driver that lacks a function is taken to have refused it. */
#include "shim.h"

#include <dlfcn.h>

/* CUDA_MEM_ALLOC_NODE_PARAMS */
struct allocation_node {
    uint64_t pool_properties[11], access_descriptions, access_count, size, address;
};

#define NEEDED(X)                                                                                                      \
    X(cuCtxGetCurrent, uint64_t *)                                                                                     \
    X(cuCtxPushCurrent_v2, uint64_t)                                                                                   \
    X(cuCtxPopCurrent_v2, uint64_t *)                                                                                  \
    X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                                              \
    X(cuCtxGetDevice, int *)                                                                                           \
    X(cuDevicePrimaryCtxRetain, uint64_t *, int)                                                                       \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                                               \
    X(cuGraphGetNodes, uint64_t, uint64_t *, size_t *)                                                                 \
    X(cuGraphNodeGetType, uint64_t, int *)                                                                             \
    X(cuGraphChildGraphNodeGetGraph, uint64_t, uint64_t *)                                                             \
    X(cuGraphMemAllocNodeGetParams, uint64_t, struct allocation_node *)                                                \
    X(cuGraphMemFreeNodeGetParams, uint64_t, uint64_t *)                                                               \
    X(cuMemGetAddressRange_v2, uint64_t *, size_t *, uint64_t)                                                         \
    X(cuFuncGetName, const char **, uint64_t)                                                                          \
    X(cuKernelGetName, const char **, uint64_t)                                                                        \
    X(cuKernelGetFunction, uint64_t *, uint64_t)                                                                       \
    X(cuFuncLoad, uint64_t)                                                                                            \
    X(cuStreamIsCapturing, uint64_t, int *)                                                                            \
    X(cuPointerGetAttribute, unsigned *, int, uint64_t)                                                                \
    X(cuLaunchHostFunc, uint64_t, void (*)(void *), uint64_t)                                                          \
    X(cuMemsetD32Async, uint64_t, unsigned, size_t, uint64_t)                                                          \
    X(cuStreamQuery, uint64_t)                                                                                         \
    X(cuStreamEndCapture, uint64_t, uint64_t *)
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
#define FIND(name, ...) driver.name = dlsym(library, #name);
#define SUCCEEDS(name, ...) (driver.name && driver.name(__VA_ARGS__) == 0)

static struct {
    NEEDED(DECLARE)
} driver;

uint64_t (*simulate)(const struct call *);

void find_driver(void) {
    void *library = dlopen(DRIVER_LINK, RTLD_LAZY);
    if (!library) return;
    NEEDED(FIND)
    simulate = dlsym(library, "faultcuda_simulate");
    dlerror();
}

void store_in_stream(uint64_t address, unsigned value, uint64_t stream) {
    (void)SUCCEEDS(cuMemsetD32Async, address, value, 1, stream);
}

uint64_t current_context(void) {
    uint64_t context;
    return SUCCEEDS(cuCtxGetCurrent, &context) ? context : 0;
}

/* An active one is held by somebody else, so retaining and releasing it changes nothing. */
uint64_t primary_context(int device) {
    unsigned flags;
    int active;
    uint64_t context;
    if (!SUCCEEDS(cuDevicePrimaryCtxGetState, device, &flags, &active) || !active) return 0;
    if (!SUCCEEDS(cuDevicePrimaryCtxRetain, &context, device)) return 0;
    (void)SUCCEEDS(cuDevicePrimaryCtxRelease_v2, device);
    return context;
}

uint64_t current_context_if_primary(void) {
    int device;
    uint64_t context = current_context();
    return context && SUCCEEDS(cuCtxGetDevice, &device) && context == primary_context(device) ? context : 0;
}

bool is_allocation(uint64_t address) {
    uint64_t base;
    size_t size;
    return SUCCEEDS(cuMemGetAddressRange_v2, &base, &size, address) && base == address;
}

bool is_pinned_memory(uint64_t address) {
    enum { MEMORY_TYPE = 2, ON_THE_HOST = 1 };
    unsigned type;
    return SUCCEEDS(cuPointerGetAttribute, &type, MEMORY_TYPE, address) && type == ON_THE_HOST;
}

bool launch_host_function(uint64_t stream, void (*function)(void *), uint64_t argument) {
    return SUCCEEDS(cuLaunchHostFunc, stream, function, argument);
}

/* A launch takes either of two kinds of handle. */
const char *kernel_name(uint64_t kernel) {
    const char *name;
    return SUCCEEDS(cuFuncGetName, &name, kernel) || SUCCEEDS(cuKernelGetName, &name, kernel) ? name : "";
}

void load_kernel(uint64_t kernel) {
    const char *name;
    if (SUCCEEDS(cuFuncGetName, &name, kernel) && SUCCEEDS(cuFuncLoad, kernel)) return;
    if (SUCCEEDS(cuKernelGetName, &name, kernel) && SUCCEEDS(cuKernelGetFunction, &kernel, kernel))
        (void)SUCCEEDS(cuFuncLoad, kernel);
}

bool is_capturing(uint64_t stream) {
    int status;
    return SUCCEEDS(cuStreamIsCapturing, stream, &status) && status;
}

/* A query is illegal during a capture. */
void invalidate_capture(uint64_t stream) { (void)SUCCEEDS(cuStreamQuery, stream); }

/* Ends it as a failure does, which destroys its graph. */
void discard_capture(uint64_t stream) {
    uint64_t graph;
    invalidate_capture(stream);
    (void)SUCCEEDS(cuStreamEndCapture, stream, &graph);
}

size_t graph_nodes(uint64_t graph, uint64_t *nodes, size_t room) {
    return SUCCEEDS(cuGraphGetNodes, graph, nodes, &room) ? room : 0;
}

int node_type(uint64_t node) {
    int type;
    return SUCCEEDS(cuGraphNodeGetType, node, &type) ? type : NONE;
}

uint64_t child_graph(uint64_t node) {
    uint64_t graph;
    return SUCCEEDS(cuGraphChildGraphNodeGetGraph, node, &graph) ? graph : 0;
}

uint64_t allocated_by_node(uint64_t node, uint64_t *size) {
    struct allocation_node found;
    return SUCCEEDS(cuGraphMemAllocNodeGetParams, node, &found) ? *size = found.size, found.address : 0;
}

uint64_t freed_by_node(uint64_t node) {
    uint64_t address;
    return SUCCEEDS(cuGraphMemFreeNodeGetParams, node, &address) ? address : 0;
}

void call_in_context(uint64_t context, const struct call *call) {
    bool pushed = context && SUCCEEDS(cuCtxPushCurrent_v2, context);
    forward(call);
    if (pushed) (void)SUCCEEDS(cuCtxPopCurrent_v2, &context);
}
