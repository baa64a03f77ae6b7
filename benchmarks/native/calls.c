/* `calls KIND COUNT DEPTH` makes driver calls from DEPTH frames down, and prints the nanoseconds of one and its MiB. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cuda_api.h"

enum { ROUNDS = 50 };
int cuCtxSetCurrent(Handle context) __attribute__((weak));
int cuCtxGetCacheConfig(int *config) __attribute__((weak));

static void query(void) { cuCtxGetCacheConfig(&(int){0}); }
static void launch(void) { cuLaunchKernel("kernel", 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); }

static void allocate_or_free(void) {
    static Handle memory;
    if (memory) cuMemFree_v2(memory), memory = 0;
    else cuMemAlloc_v2(&memory, 8);
}

static void *idle(void *nothing) { return nothing; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double best_time(void (*call)(void), long count, int depth) {
    if (depth > 3) return best_time(call, count, depth - 1);
    double best = 1e99;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (long i = 0; i < count / ROUNDS; i++) call();
        double each = (now() - start) / (count / ROUNDS);
        if (each < best) best = each;
    }
    return best;
}

int main(int count, char **arguments) {
    Handle context;
    /* A real driver starts threads, and only then does the C library take its locks in earnest. */
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0);
    if (cuCtxSetCurrent) cuCtxSetCurrent(context);
    const char *kind = arguments[1];
    void (*call)(void) = !strcmp(kind, "query") ? query : !strcmp(kind, "launch") ? launch : allocate_or_free;
    double time = best_time(call, atol(arguments[2]), atoi(arguments[3]));
    long pages;
    return fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages) != 1 || printf("%f %f\n", time, pages / 256.0) < 0;
}
