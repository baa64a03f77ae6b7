// With units_other.cu: functions, variables and kernels that one unit defines and the other uses.
#include <cstdio>

extern __constant__ int factor;
extern __device__ int offsets[2];
extern __device__ int (*chosen)(int);
extern __managed__ int total;
__device__ int scale(int);
__global__ void add_to_total(int);

static __device__ int own = 1000; // The other unit has one too.
static __global__ void compute(int value) { total = scale(value) + offsets[1] + chosen(value) + own; }

int main() {
    int three = 3;
    cudaMemcpyToSymbol(factor, &three, sizeof three);
    compute<<<1, 1>>>(5);
    add_to_total<<<1, 4>>>(10000);
    int status = cudaGetLastError();
    status = status ?: cudaDeviceSynchronize();
    std::printf("%d %d\n", status, status ? 0 : total);
}
