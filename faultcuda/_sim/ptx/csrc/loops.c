/* The loops over a batch's threads that NumPy needs many passes for. loops.py describes each.
 *
 * An array of one element stands for every thread. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define PUBLIC __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#if defined(__x86_64__) && defined(__GLIBC__)
#define CLONED_FOR(feature) __attribute__((target_clones(feature, "default")))
#else
#define CLONED_FOR(feature)
#endif

/* Py_buffer and its functions are in Python's stable ABI. Declaring them spares users Python's headers. */
typedef struct {
    char *bytes;
    void *owner;
    ssize_t size, item_size;
    int read_only, dimensions;
    char *format;
    ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Array;
enum { CONTIGUOUS_WITH_SHAPE = 8 };
int PyObject_GetBuffer(void *object, Array *array, int flags);
void PyBuffer_Release(Array *array);
void PyErr_Clear(void);

/* Declares an Array that is released at the end of its scope. Returns false if the object is not contiguous. */
#define OPEN(name, object)                                                                                             \
    __attribute__((cleanup(PyBuffer_Release))) Array name = {0};                                                       \
    if (PyObject_GetBuffer(object, &name, CONTIGUOUS_WITH_SHAPE)) {                                                    \
        PyErr_Clear();                                                                                                 \
        return false;                                                                                                  \
    }

INLINE ssize_t length(const Array *array) { return array->shape[0]; }
INLINE ssize_t step(const Array *array) { return length(array) > 1; }
INLINE bool covers(const Array *array, ssize_t threads) { return length(array) == 1 || length(array) >= threads; }

enum { RUN = 256 }; /* the most threads that an innermost loop takes */

/* ---- Loads and stores ---- */

struct transfer {
    const Array *value, *memory, *rows, *addresses;
    uint64_t shift, last, alignment, element_offset;
};

/* An offset wraps around at the width of the address. It is outside if it, or what is left after it, is negative. */
#define DEFINE_ALL_FIT(name, type)                                                                                     \
    CLONED_FOR("avx2") static bool name(const struct transfer *t) {                                                    \
        const type *addresses = (type *)t->addresses->bytes, shift = t->shift, last = t->last;                         \
        type offsets = 0, left = 0;                                                                                    \
        for (ssize_t i = 0; i < length(t->addresses); i++) {                                                           \
            offsets |= addresses[i] + shift;                                                                           \
            left |= last - (addresses[i] + shift);                                                                     \
        }                                                                                                              \
        return (offsets | left) >> (8 * sizeof(type) - 1) == 0 && offsets % t->alignment == 0;                         \
    }
DEFINE_ALL_FIT(all_narrow_fit, uint32_t)
DEFINE_ALL_FIT(all_wide_fit, uint64_t)

INLINE void copy_elements(struct transfer t, ssize_t threads, bool writes, bool wide, size_t size) {
    const int64_t *rows = (int64_t *)t.rows->bytes;
    const void *addresses = t.addresses->bytes;
    char *memory = t.memory->bytes + t.element_offset, *value = t.value->bytes;
    ssize_t row_size = t.memory->shape[t.memory->dimensions - 1];
    ssize_t value_step = step(t.value), row_step = step(t.rows), address_step = step(t.addresses);
    for (ssize_t i = 0; i < threads;) {
        /* Rows ascend, so a run of threads whose first and last are in one row is all in it. */
        ssize_t run = MIN(RUN, threads - i);
        while (rows[(i + run - 1) * row_step] != rows[i * row_step]) run /= 2;
        char *row = memory + rows[i * row_step] * row_size;
#pragma GCC unroll 4
        for (ssize_t end = i + run; i < end; i++) {
            char *place = row + (wide ? ((uint64_t *)addresses)[i * address_step] + t.shift
                                      : ((uint32_t *)addresses)[i * address_step] + (uint32_t)t.shift);
            if (writes) memcpy(place, value + i * value_step * size, size);
            else memcpy(value + i * value_step * size, place, size);
        }
    }
}

/* Constant arguments give the compiler a loop of its own for each case. */
INLINE bool copy_by_size(struct transfer t, ssize_t threads, bool writes, bool wide) {
    switch (t.value->item_size) {
    case 1: copy_elements(t, threads, writes, wide, 1); return true;
    case 2: copy_elements(t, threads, writes, wide, 2); return true;
    case 4: copy_elements(t, threads, writes, wide, 4); return true;
    case 8: copy_elements(t, threads, writes, wide, 8); return true;
    default: return false;
    }
}

INLINE bool copy_by_width(struct transfer t, ssize_t threads, bool writes) {
    if (t.addresses->item_size == 8) return all_wide_fit(&t) && copy_by_size(t, threads, writes, true);
    return all_narrow_fit(&t) && copy_by_size(t, threads, writes, false);
}

PUBLIC bool transfer(bool writes, void *value_object, void *memory_object, void *rows_object, void *addresses_object,
                     uint64_t shift, uint64_t last, uint64_t alignment, uint64_t element_offset) {
    OPEN(value, value_object) OPEN(memory, memory_object) OPEN(rows, rows_object) OPEN(addresses, addresses_object)
    ssize_t threads = MAX(length(&addresses), length(&rows));
    if (!covers(&value, threads) || !covers(&rows, threads) || !covers(&addresses, threads)) return false;
    struct transfer t = {&value, &memory, &rows, &addresses, shift, last, alignment, element_offset};
    return writes ? copy_by_width(t, threads, true) : copy_by_width(t, threads, false);
}

/* ---- Fused multiply-add ---- */

/* An operand of one element is first repeated, so that there is one loop, which the compiler can vectorize. */
#define DEFINE_FMA(name, type, function)                                                                               \
    CLONED_FOR("fma") static bool name(const Array *result, const Array *operands[3]) {                                \
        type repeated[3][RUN];                                                                                         \
        for (int k = 0; k < 3; k++)                                                                                    \
            for (int i = 0; i < RUN && !step(operands[k]); i++) repeated[k][i] = *(type *)operands[k]->bytes;          \
        int any_nan = 0;                                                                                               \
        for (ssize_t start = 0; start < length(result); start += RUN) {                                                \
            const type *in[3];                                                                                         \
            for (int k = 0; k < 3; k++) in[k] = step(operands[k]) ? (type *)operands[k]->bytes + start : repeated[k];  \
            type *restrict out = (type *)result->bytes + start;                                                        \
            for (ssize_t i = 0, run = MIN(RUN, length(result) - start); i < run; i++) {                                \
                out[i] = function(in[0][i], in[1][i], in[2][i]);                                                       \
                any_nan |= isnan(out[i]) ? -1 : 0;                                                                     \
            }                                                                                                          \
        }                                                                                                              \
        return !any_nan;                                                                                               \
    }
DEFINE_FMA(fma_of_floats, float, fmaf)
DEFINE_FMA(fma_of_doubles, double, fma)

PUBLIC bool multiply_add(void *result_object, void *a_object, void *b_object, void *c_object) {
    OPEN(result, result_object) OPEN(a, a_object) OPEN(b, b_object) OPEN(c, c_object)
    const Array *operands[] = {&a, &b, &c};
    for (int k = 0; k < 3; k++)
        if (!covers(operands[k], length(&result)) || operands[k]->item_size != result.item_size) return false;
    return result.item_size == sizeof(float) ? fma_of_floats(&result, operands) : fma_of_doubles(&result, operands);
}
