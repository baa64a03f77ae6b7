// Reductions. `layout` spans the axes that are kept, and the layout after it those that are reduced.
#include "common.cuh"

struct Sum {
    template <class T> static __device__ T combine(T a, T b) { return a + b; }
    static __device__ i64 combine(i64 a, i64 b) { return u64(a) + u64(b); }
    template <class T> static __device__ Complex<T> combine(Complex<T> a, Complex<T> b) {
        return {a.re + b.re, a.im + b.im};
    }
};

template <class T> __device__ bool is_nan(T x) { return x != x; }
template <class T> __device__ bool is_nan(Complex<T> x) { return x.re != x.re || x.im != x.im; }

// Complex numbers are ordered by real part and then by imaginary part, as in NumPy.
template <class T> __device__ bool less(T a, T b) { return a < b; }
template <class T> __device__ bool less(Complex<T> a, Complex<T> b) { return a.re == b.re ? a.im < b.im : a.re < b.re; }

// NaN wins against any number.
template <bool smallest> struct Extreme {
    template <class T> static __device__ T combine(T a, T b) {
        return !is_nan(a) && (is_nan(b) || (smallest ? less(b, a) : less(a, b))) ? b : a;
    }
};

// One block makes one result. It has at most `length` threads, so each starts from an element and the operation
// needs no identity. Where there is no element, its one thread writes zero.
template <class Operation, class T, class Total>
__device__ void reduce(Total* result, const T* source, const Layout* layout, i64 length) {
    __shared__ Total partial[MAX_THREADS];
    const T* row = source + layout->locate(blockIdx.x);
    const u32 thread = threadIdx.x;
    Total total{};
    for (i64 i = thread; i < length; i += blockDim.x) {
        const Total element = Convert<Total>::from(row[layout->next()->locate(i)]);
        total = i == thread ? element : Operation::combine(total, element);
    }
    partial[thread] = total;
    for (u32 step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        if ((thread & (2 * step - 1)) == 0 && thread + step < blockDim.x)
            partial[thread] = Operation::combine(partial[thread], partial[thread + step]);
    }
    if (thread == 0) result[blockIdx.x] = partial[0];
}

#define REDUCTION_KERNEL(name, Operation)                                                                         \
    template <class T, class Total>                                                                               \
    __global__ void __launch_bounds__(MAX_THREADS) name(Total* result, const T* source, const Layout* layout,     \
                                                        i64 length) {                                             \
        reduce<Operation>(result, source, layout, length);                                                        \
    }

REDUCTION_KERNEL(reduce_sum, Sum)
REDUCTION_KERNEL(reduce_min, Extreme<true>)
REDUCTION_KERNEL(reduce_max, Extreme<false>)
REDUCTION_KERNEL(trace, Sum)  // Its reduced axis is a diagonal, whose stride is the sum of two axes' strides.
