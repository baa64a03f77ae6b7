/* Reading handles, streams and sizes out of a call's arguments, by the roles that the catalog gives them. */
#include "shim.h"

/* CUDA_ARRAY_DESCRIPTOR and its 3D form: the extents, then the format and the number of channels. */
static uint64_t array_bytes(const size_t *extents, int rank) {
    if (!extents) return 0;
    const unsigned format = ((const unsigned *)(extents + rank))[0], channels = ((const unsigned *)(extents + rank))[1];
    uint64_t size = extents[0] * channels * (format < FORMAT_COUNT ? channel_bytes[format] : 1);
    while (--rank) size *= extents[rank] ?: 1;
    return size;
}

/* A cudaExtent is passed by value: on the stack, after the six registers, or else by its address. */
static uint64_t extent_volume(const struct call *call, int position) {
#if defined(__x86_64__)
    const uint64_t *extent = ((void)position, &call->args[6]);
#else
    const uint64_t *extent = (const uint64_t *)call->args[position];
#endif
    return extent[0] * (extent[1] ?: 1) * (extent[2] ?: 1);
}

static uint64_t read_factor(const struct call *call, struct factor factor) {
    const uint64_t word = call->args[factor.position];
    const int *bits = (const int *)word;
    switch (factor.role) {
    case FACTOR_HEIGHT: return word ?: 1;
    case FACTOR_EXTENT: return extent_volume(call, factor.position);
    case FACTOR_CHANNEL_FORMAT: return bits ? (bits[0] + bits[1] + bits[2] + bits[3]) / 8 : 0;
    case FACTOR_ARRAY_2D: return array_bytes((const size_t *)word, 2);
    case FACTOR_ARRAY_3D: return array_bytes((const size_t *)word, 3);
    default: return word;
    }
}

uint64_t read_word(const struct call *call, int position) {
    return position < REGISTER_WORDS ? call->args[position] : ((const uint64_t *)call->stack)[position - REGISTER_WORDS];
}

uint64_t read_handle(const struct kind *kind, uint64_t address, size_t index) {
    return !address ? 0 : kind->is_int ? ((const unsigned *)address)[index] : ((const uint64_t *)address)[index];
}

struct facts read_facts(const struct call *call) {
    enum { STREAM_IN_LAUNCH_CONFIG = 4 }; /* Which word it is, in the driver's struct and in the runtime's. */
    const struct function *function = call->hook->function;
    const uint64_t *args = call->args;
    struct facts facts = {.size = function->factor_count != 0};
    if (function->role == '=' || function->role == '-') facts.handle = args[function->handle];
    if (facts.handle && function->kind->released_by_address) facts.handle = read_handle(function->kind, facts.handle, 0);
    if (facts.handle && function->kind->is_int) facts.handle = (unsigned)facts.handle;
    for (int i = 0; i < function->factor_count; i++) facts.size *= read_factor(call, function->factors[i]);
    if (function->kernel != NONE) facts.kernel = args[function->kernel];
    if (function->stream != NONE) facts.stream = args[function->stream];
    if (function->launch_config != NONE && args[function->launch_config])
        facts.stream = ((const uint64_t *)args[function->launch_config])[STREAM_IN_LAUNCH_CONFIG];
    if (!facts.stream && call->hook->per_thread_stream) facts.stream = PER_THREAD_STREAM;
    return facts;
}

uint64_t first_handle(const struct call *call) {
    return call->hook->function->first_is_output && call->args[0] ? *(const uint64_t *)call->args[0] : call->args[0];
}
