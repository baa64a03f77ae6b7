/* The part of the stand-in for libcudart.so.13 that is no CUDA call to fail: above all, what nvcc's own code calls. */
#include "bridge.h"

enum { MISSING_CONFIGURATION = 52, CUDA_12 = 12090, CUDA_13 = 13000, PER_THREAD_DEFAULT_STREAM = 2 };

typedef struct {
    unsigned x, y, z;
} dim3;

/* A binary's handle is its address, and a kernel's that of its host function. */

PUBLIC void *__cudaRegisterFatBinary(void *binary) { return faultcuda_register((struct registration){.binary = binary}), binary; }
PUBLIC void __cudaRegisterFatBinaryEnd(void) {}
PUBLIC void __cudaUnregisterFatBinary(void) {}
PUBLIC void __cudaRegisterHostVar(void) {}
PUBLIC void __cudaRegisterUnifiedTable(void) {}
PUBLIC int __cudaGetKernel(const void **kernel, const void *function) { return *kernel = function, 0; }
PUBLIC char __cudaInitModule(void *binary) { return !faultcuda_send(__func__, (uint64_t[16]){(uintptr_t)binary}); }

#define REGISTERS(function, kind)                                                                                      \
    PUBLIC void function(void *binary, void *address, void *unused, void *name) {                                      \
        (void)unused, faultcuda_register((struct registration){kind, binary, address, name});                          \
    }
REGISTERS(__cudaRegisterFunction, KERNEL)
REGISTERS(__cudaRegisterVar, VARIABLE)
REGISTERS(__cudaRegisterManagedVar, MANAGED_VARIABLE)

/* <<<>>> pushes its configuration, and the kernel's stub pops it. The arguments between them may launch too. */

static __thread struct {
    dim3 grid, block;
    size_t shared;
    void *stream;
} configurations[16];
static __thread size_t depth;

PUBLIC unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
    configurations[depth++ % LENGTH(configurations)] = (__typeof__(*configurations)){grid, block, shared, stream};
    return 0;
}

PUBLIC int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
    if (!depth) return MISSING_CONFIGURATION;
    __auto_type top = &configurations[--depth % LENGTH(configurations)];
    *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream;
    return 0;
}

#define LAUNCHES(function)                                                                                             \
    PUBLIC int function(void *, dim3, dim3, void **, size_t, void *);                                                  \
    PUBLIC int __##function(void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {      \
        return function(kernel, grid, block, arguments, shared, stream);                                               \
    }
LAUNCHES(cudaLaunchKernel)
LAUNCHES(cudaLaunchKernel_ptsz)

/* These return what does not fit in a word, or must return a function that passes through the shim. */

struct channel {
    int x, y, z, w, kind;
};
PUBLIC struct channel cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return (struct channel){x, y, z, w, kind}; }

PUBLIC int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);
#define FINDS(suffix, usual_flags)                                                                                     \
    PUBLIC int cudaGetDriverEntryPointByVersion##suffix(const char *name, void **to, int version, uint64_t flags, int *how) { \
        return cuGetProcAddress_v2(name, to, version, flags ?: usual_flags, how);                                      \
    }                                                                                                                  \
    PUBLIC int cudaGetDriverEntryPoint##suffix(const char *name, void **to, uint64_t flags, int *how) {                \
        return cudaGetDriverEntryPointByVersion##suffix(name, to, CUDA_13, flags, how);                                \
    }                                                                                                                  \
    PUBLIC int cudaGetDriverEntryPoint_cu12##suffix(const char *name, void **to, uint64_t flags, int *how) {           \
        return cudaGetDriverEntryPointByVersion##suffix(name, to, CUDA_12, flags, how);                                \
    }
FINDS(, 0)
FINDS(_ptsz, PER_THREAD_DEFAULT_STREAM)
