__constant__ int factor;
__device__ int offsets[2] = {1, 200};
__managed__ int total;

static __device__ int own = 7;
static __device__ int square(int value) { return value * value; }
__device__ int (*chosen)(int) = square;

__device__ int scale(int value) { return factor * value + own; }
__global__ void add_to_total(int value) { atomicAdd(&total, value); }
