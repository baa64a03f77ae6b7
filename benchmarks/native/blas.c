/* `blas PATH call|load|product` prints the nanoseconds of a cheap call of cuBLAS, or the milliseconds of the others. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 20, CALLS = 100000, SIZE = 1024 };
static void *library, *handle;
static float *a, *b, *c;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void call(void) {
    int (*get)(void *, int *) = dlsym(library, "cublasGetPointerMode_v2"), mode;
    for (int i = 0; i < CALLS; i++) get(handle, &mode);
}

static void multiply(void) {
    int (*gemm)() = dlsym(library, "cublasSgemm_v2");
    if (gemm(handle, 0, 0, SIZE, SIZE, SIZE, &(float){1}, a, SIZE, b, SIZE, &(float){0}, c, SIZE)) exit(1);
}

static double best_time(void (*run)(void)) {
    double best = 1e99;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        run();
        if (now() - start < best) best = now() - start;
    }
    return best;
}

int main(int count, char **arguments) {
    double start = now();
    if (count != 3 || !(library = dlopen(arguments[1], RTLD_LAZY))) return 1;
    if (!strcmp(arguments[2], "load")) return printf("%f\n", (now() - start) / 1e6) < 0;
    ((int (*)(void **))dlsym(library, "cublasCreate_v2"))(&handle); /* With no GPU it stays null, which is as quick. */
    if (!strcmp(arguments[2], "call")) return printf("%f\n", best_time(call) / CALLS) < 0;
    int (*allocate)(float **, size_t) = dlsym(RTLD_DEFAULT, "cudaMalloc");
    if (allocate(&a, 4 * SIZE * SIZE) || allocate(&b, 4 * SIZE * SIZE) || allocate(&c, 4 * SIZE * SIZE)) return 1;
    return printf("%f\n", best_time(multiply) / 1e6) < 0;
}
