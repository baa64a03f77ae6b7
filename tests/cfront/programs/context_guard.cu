// Ignores the status of the call that restores its context: in a destructor, or with an argument in plain code.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>

void pop() { cuCtxPopCurrent(nullptr); }

struct Guard {
    ~Guard() { pop(); }
};

int main(int count, char **) {
    CUcontext context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context)) return 1;
    count == 1 ? (void)Guard() : pop();
    if (cuCtxGetCurrent(&context)) return 1;
    std::printf("%d\n", context != nullptr);
}
