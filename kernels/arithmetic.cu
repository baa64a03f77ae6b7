// Elementwise arithmetic by NumPy's rules. A kernel is instantiated for its result type alone, and converts its
// operands as it loads them: 11 instantiations an operation instead of 121.
#include "common.cuh"

// `dtype` is a position in C_TYPES of _dtypes.py.
template <class T> __device__ T load(const void* data, int dtype, i64 position) {
#define CASE(code, ...) \
    case code: return Convert<T>::from(static_cast<const __VA_ARGS__*>(data)[position])
    switch (dtype) {
        CASE(0, bool);
        CASE(1, i16);
        CASE(2, u16);
        CASE(3, i32);
        CASE(4, u32);
        CASE(5, i64);
        CASE(6, u64);
        CASE(7, float);
        CASE(8, double);
        CASE(9, Complex<float>);
        CASE(10, Complex<double>);
    }
    return {};
}

// Integers wrap around, which C++ promises only of unsigned ones.
template <class T> __device__ u64 wrapping(T x) { return static_cast<u64>(x); }
inline __device__ float wrapping(float x) { return x; }
inline __device__ double wrapping(double x) { return x; }

template <class T> __device__ T plus(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <class T> __device__ T minus(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <class T> __device__ T times(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
template <class T> __device__ T over(T a, T b) { return a / b; }

template <class T> __device__ Complex<T> plus(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> __device__ Complex<T> minus(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> __device__ Complex<T> times(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Smith's method, which scales by the divisor's larger part so that its square cannot overflow.
template <class T> __device__ Complex<T> over(Complex<T> a, Complex<T> b) {
    if (b.re == 0 && b.im == 0) return {a.re / T(0), a.im / T(0)};
    if (fabs(b.re) >= fabs(b.im)) {
        const T ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
        return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
    }
    const T ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
    return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}

// A remainder takes the divisor's sign. For integers x % 0 is 0, and the smallest one % -1 must not overflow.
template <class T> __device__ T rest(T a, T b) {
    if constexpr (T(0.5) != 0) {
        const T r = fmod(a, b);
        if (r == 0) return copysign(T(0), b);
        return (r < 0) != (b < 0) ? r + b : r;
    } else if constexpr (T(-1) < T(0)) {
        if (b == 0 || b == -1) return 0;
        const T r = a % b;
        return r != 0 && (r < 0) != (b < 0) ? r + b : r;
    } else {
        return b == 0 ? 0 : a % b;
    }
}

// The layout of `b` follows that of `a`. A scalar or broadcast operand has strides of zero.
#define BINARY_KERNEL(name, operation)                                                                           \
    template <class T>                                                                                           \
    __global__ void name(T* result, const void* a, int a_dtype, const void* b, int b_dtype, const Layout* layout, \
                         i64 count) {                                                                            \
        if (i64 i = thread_index(); i < count)                                                                   \
            result[i] = operation(load<T>(a, a_dtype, layout->locate(i)),                                        \
                                  load<T>(b, b_dtype, layout->next()->locate(i)));                               \
    }

BINARY_KERNEL(add, plus)
BINARY_KERNEL(subtract, minus)
BINARY_KERNEL(multiply, times)
BINARY_KERNEL(divide, over)
BINARY_KERNEL(modulo, rest)
