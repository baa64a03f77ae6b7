/* A few functions of NVRTC and nvJitLink. They are in the runtime's stand-in, which is searched before those. */
#include "bridge.h"

#include <dlfcn.h>
#include <stdlib.h>

#define IN(library, name, ...) ((int (*)(void *, __VA_ARGS__))find(#library ".so.13", #library ".so.12", #name))
#define REAL(...) IN(libnvrtc, __VA_ARGS__)

PUBLIC unsigned char *faultcuda_quiet(void);

static void *find(const char *library, const char *older, const char *symbol) {
    int how = RTLD_LAZY | RTLD_NOLOAD;
    return dlsym(dlopen(library, how) ?: dlopen(older, how) ?: RTLD_NEXT, symbol);
}

/* The simulator runs PTX, so it must hear which PTX each cubin was made from. */
PUBLIC int nvrtcGetCUBIN(void *program, char *cubin) {
    size_t cubin_size = 0, ptx_size = 0;
    int status = REAL(nvrtcGetCUBIN, char *)(program, cubin);
    unsigned char *quiet = faultcuda_quiet(), before = *quiet; /* The further calls are not the program's. */
    *quiet = 1;
    REAL(nvrtcGetCUBINSize, size_t *)(program, &cubin_size);
    REAL(nvrtcGetPTXSize, size_t *)(program, &ptx_size);
    char *ptx = !status && cubin_size && ptx_size ? malloc(ptx_size) : NULL;
    if (ptx && !REAL(nvrtcGetPTX, char *)(program, ptx))
        faultcuda_send("__cudaRememberPtx", (uint64_t[16]){(uintptr_t)cubin, cubin_size, (uintptr_t)ptx, ptx_size});
    *quiet = before;
    free(ptx);
    return status;
}

/* With line information, a linked cubin holds its own PTX. */
PUBLIC int nvJitLinkCreate(void *handle, unsigned count, const char **options) {
    const char *with_lines[count + 1];
    bool has_lines = false;
    for (unsigned i = 0; options && i < count; i++) {
        with_lines[i] = options[i];
        has_lines |= options[i] && (!strcmp(options[i], "-lineinfo") || !strcmp(options[i], "-g"));
    }
    with_lines[count] = "-lineinfo";
    __auto_type create = IN(libnvJitLink, nvJitLinkCreate, unsigned, const char **);
    return options && !has_lines ? create(handle, count + 1, with_lines) : create(handle, count, options);
}
