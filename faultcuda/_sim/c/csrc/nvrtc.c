/* Two of NVRTC's functions. They are in the runtime's stand-in, because that is searched before NVRTC itself. */
#include "bridge.h"

#include <dlfcn.h>
#include <stdlib.h>

#define REAL(name, ...) ((int (*)(void *, __VA_ARGS__))in_nvrtc(#name))

PUBLIC unsigned char *faultcuda_quiet(void);

static void *in_nvrtc(const char *symbol) {
    int how = RTLD_LAZY | RTLD_NOLOAD;
    return dlsym(dlopen("libnvrtc.so.13", how) ?: dlopen("libnvrtc.so.12", how) ?: RTLD_NEXT, symbol);
}

/* It looks for a driver to keep its cache in. That call is not the program's. */
PUBLIC int nvrtcCompileProgram(void *program, int count, const char **options) {
    unsigned char *quiet = faultcuda_quiet(), before = *quiet;
    *quiet = 1;
    int status = REAL(nvrtcCompileProgram, int, const char **)(program, count, options);
    *quiet = before;
    return status;
}

/* The simulator runs PTX, so it must hear which PTX each cubin was made from. */
PUBLIC int nvrtcGetCUBIN(void *program, char *cubin) {
    size_t cubin_size = 0, ptx_size = 0;
    int status = REAL(nvrtcGetCUBIN, char *)(program, cubin);
    REAL(nvrtcGetCUBINSize, size_t *)(program, &cubin_size);
    REAL(nvrtcGetPTXSize, size_t *)(program, &ptx_size);
    char *ptx = !status && cubin_size && ptx_size ? malloc(ptx_size) : NULL;
    if (ptx && !REAL(nvrtcGetPTX, char *)(program, ptx))
        faultcuda_send("__cudaRememberPtx", (uint64_t[16]){(uintptr_t)cubin, cubin_size, (uintptr_t)ptx, ptx_size});
    free(ptx);
    return status;
}
