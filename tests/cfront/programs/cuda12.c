/* Uses what CUDA 12 declares otherwise than CUDA 13, and leaks if the prefetch fails. */
#include <cuda_runtime_api.h>
#include <stdio.h>

#define CHECK(call) if (call) return puts(#call), 1

int main(void) {
    int version, *managed;
    struct cudaDeviceProp device;
    struct { struct cudaPointerAttributes pointer; int after; } found = {.after = 7};
    CHECK(cudaRuntimeGetVersion(&version));
    CHECK(cudaGetDeviceProperties(&device, 0));
    CHECK(cudaMallocManaged((void **)&managed, 4096, cudaMemAttachGlobal));
    CHECK(cudaMemPrefetchAsync(managed, 4096, 0, 0));
    CHECK(cudaMemAdvise(managed, 4096, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId));
    CHECK(cudaPointerGetAttributes(&found.pointer, managed));
    CHECK(cudaThreadSynchronize());
    printf("%d %d.%d %d %d %d %d\n", version / 1000, device.major, device.minor, device.clockRate,
           device.multiProcessorCount, found.pointer.type, found.after);
    CHECK(cudaFree(managed));
}
