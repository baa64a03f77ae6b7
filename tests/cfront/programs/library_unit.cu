__device__ int calls;
__device__ int multiply(int a, int b) { return calls++, a * b; }
