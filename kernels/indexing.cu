// Kernels that only move elements. They are instantiated by element size, so five of each serve every dtype.
#include "common.cuh"

// Like Layout::locate, but the coordinate on each axis goes through that axis's list of indices.
// `picks` holds the lists end to end, last axis first.
inline __device__ i64 locate_picked(const Layout* layout, const i64* picks, i64 flat) {
    i64 position = layout->origin;
#pragma unroll 1
    for (i64 d = layout->ndim - 1; d >= 0; --d) {
        const Axis axis = layout->axes()[d];
        position += picks[flat % axis.extent] * axis.stride;
        flat /= axis.extent;
        picks += axis.extent;
    }
    return position;
}

// The contiguous forms take the trailing axes as one `run` of adjacent elements. It follows the picked layout.
inline __device__ i64 locate_in_run(const Layout* layout, const i64* picks, i64 flat) {
    const i64 run = layout->next()->axes()[0].extent;
    return locate_picked(layout, picks, flat / run) + flat % run;
}

template <class T>
__global__ void gather(T* result, const T* source, const Layout* layout, const i64* picks, i64 count) {
    if (i64 i = thread_index(); i < count) result[i] = source[locate_picked(layout, picks, i)];
}

template <class T>
__global__ void gather_contiguous(T* result, const T* source, const Layout* layout, const i64* picks, i64 count) {
    if (i64 i = thread_index(); i < count) result[i] = source[locate_in_run(layout, picks, i)];
}

// The layout of `values` follows that of the target. No index may occur twice on an axis.
template <class T>
__global__ void scatter(T* target, const T* values, const Layout* layout, const i64* picks, i64 count) {
    if (i64 i = thread_index(); i < count) target[locate_picked(layout, picks, i)] = values[layout->next()->locate(i)];
}

template <class T>
__global__ void scatter_contiguous(T* target, const T* values, const Layout* layout, const i64* picks, i64 count) {
    if (i64 i = thread_index(); i < count) target[locate_in_run(layout, picks, i)] = values[i];
}

template <class T> __global__ void permute(T* result, const T* source, const Layout* layout, i64 count) {
    if (i64 i = thread_index(); i < count) result[i] = source[layout->locate(i)];
}
