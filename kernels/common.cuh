// What every kernel shares: element types and the layout of a strided array. It needs no toolkit header.
#pragma once

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

template <class T> struct Complex {
    T re, im;
};

template <class To> struct Convert {
    template <class From> static __device__ To from(From x) { return static_cast<To>(x); }
    template <class From> static __device__ To from(Complex<From> x) { return static_cast<To>(x.re); }
};

template <class T> struct Convert<Complex<T>> {
    template <class From> static __device__ Complex<T> from(From x) { return {static_cast<T>(x), 0}; }
    template <class From> static __device__ Complex<T> from(Complex<From> x) {
        return {static_cast<T>(x.re), static_cast<T>(x.im)};
    }
};

struct Axis {
    i64 extent, stride;
};

// Where an array's elements lie in its buffer, counted in elements. In memory its axes follow it.
struct Layout {
    i64 ndim, origin;

    __device__ const Axis* axes() const { return reinterpret_cast<const Axis*>(this + 1); }

    // Several layouts can share a buffer, end to end.
    __device__ const Layout* next() const { return reinterpret_cast<const Layout*>(axes() + ndim); }

    // The position of the element that is number `flat` in C order.
    __device__ i64 locate(i64 flat) const {
        i64 position = origin;
#pragma unroll 1
        for (i64 d = ndim - 1; d >= 0; --d) {
            const Axis axis = axes()[d];
            position += flat % axis.extent * axis.stride;
            flat /= axis.extent;
        }
        return position;
    }
};

inline __device__ i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
