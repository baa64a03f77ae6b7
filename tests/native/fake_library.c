/* With -DLIBRARY, a fake cuBLAS that makes driver calls. With -DPROGRAM, a program that reaches it in every way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int cublasCreate_v2(void **), cublasDestroy_v2(void *), cublasSetStream_v2(void *, void *);
int cublasSgemm_v2(void *, int, int, int, int, int, float *, float *, int, float *, int, float *, float *, int last);
const char *cublasGetStatusName(int);

#ifdef LIBRARY
int cuInit(unsigned), cuMemAlloc_v2(uint64_t *, size_t), cuMemFree_v2(uint64_t);

int cublasSetStream_v2(void *handle, void *stream) { return 0; }
const char *cublasGetStatusName(int status) { return "name"; }
int cublasDestroy_v2(void *handle) { return cuMemFree_v2((uint64_t)handle) ? 14 : 0; }

int cublasCreate_v2(void **handle) {
    uint64_t cache;
    cuInit(0);
    if (cuMemAlloc_v2(&cache, 64) || cuMemAlloc_v2((uint64_t *)handle, 64)) return 3;
    return cublasSetStream_v2(*handle, NULL);
}

int cublasSgemm_v2(void *h, int a, int b, int m, int n, int k, float *s, float *x, int i, float *y, int j, float *t, float *z, int last) {
    return last;
}
#endif

#ifdef PROGRAM
static int (*const volatile in_a_table[])(void *, void *) = {cublasSetStream_v2};

static int count_writable_pages_of_the_library(void) {
    char line[512];
    int count = 0;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) count += strstr(line, "libcublas") && strstr(line, " rw");
    return count;
}

static __attribute__((noinline)) int is_in_the_library(void *function) {
    Dl_info found;
    return dladdr(function, &found) && strstr(found.dli_fname, "libcublas") && !strcmp(found.dli_sname, "cublasSetStream_v2");
}

static void *handle; /* Not on the stack, so that `main` can end in a tail call. */

int main(void) {
    void *library = dlopen("./libcublas.so.13", RTLD_NOW);
    int (*by_name)(void *, void *) = dlsym(library, "cublasSetStream_v2");
    int created = cublasCreate_v2(&handle);
    printf("%d %d ", created, cublasSetStream_v2(handle, NULL));
    printf("%d ", in_a_table[0](handle, NULL));
    printf("%d %d ", by_name(handle, NULL), is_in_the_library(by_name));
    printf("%d ", cublasSgemm_v2(handle, 0, 0, 0, 0, 0, NULL, NULL, 0, NULL, 0, NULL, NULL, 42));
    printf("%d %d\n", (int)strlen(cublasGetStatusName(0)), count_writable_pages_of_the_library());
    return created ? 0 : cublasDestroy_v2(handle);
}
#endif
