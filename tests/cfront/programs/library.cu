// A shared library of two units, built with -rdc. Its `square` leaks when the launch fails.
extern __device__ int calls;
__device__ int multiply(int, int);

static __global__ void kernel(int value, int *out) { *out = multiply(value, value) + 100 * calls; }

extern "C" int square(int value, int *result) {
    int *out;
    if (int status = cudaMalloc(&out, sizeof *out)) return status;
    kernel<<<1, 1>>>(value, out);
    if (int status = cudaGetLastError()) return status;
    int status = cudaMemcpy(result, out, sizeof *out, cudaMemcpyDeviceToHost);
    cudaFree(out);
    return status;
}
