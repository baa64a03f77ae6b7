/* Stream captures. The ledger holds an open one as a resource: its handle is the stream, its size any given graph. */
#include "shim.h"

/* The first is for streams with a handle. The per-thread handle means another stream in each thread. */
static struct kind capture_kinds[256];
static uint64_t ever_captured, ever_ended; /* How many. One that goes with its context never ends. */

static struct kind *kind_for(uint64_t stream) {
    static uint64_t threads;
    static __thread uint64_t own;
    if (stream == PER_THREAD_STREAM) own = own ?: 1 + ADD(threads, 1) % (LENGTH(capture_kinds) - 1);
    return &capture_kinds[stream == PER_THREAD_STREAM ? own : 0];
}

void capture_began(const struct call *call, const struct facts *facts) {
    const int graph = call->hook->function->graph;
    struct facts entry = {facts->site, .handle = facts->stream, .size = graph == NONE ? 0 : call->args[graph]};
    uint64_t context = current_context();
    ADD(ever_captured, 1);
    lock();
    acquire(kind_for(facts->stream), &entry, context);
    unlock();
}

uint64_t capture_ended(uint64_t stream) {
    if (!LOAD(ever_captured)) return 0;
    lock();
    struct resource *open = find_resource(kind_for(stream), stream);
    uint64_t given_graph = open ? open->size : 0;
    if (open) forget(open), ADD(ever_ended, 1);
    unlock();
    return given_graph;
}

/* CUDA has destroyed the graph, even one that the program gave it. */
struct resource *capture_failed(uint64_t stream, struct site *site) {
    uint64_t given_graph = capture_ended(stream);
    return given_graph ? note_implied_release(&kinds[KIND_GRAPH], given_graph, site) : NULL;
}

bool is_captured(uint64_t stream) { return LOAD(ever_captured) && stream && is_capturing(stream); }

/* Stores their streams, as far as there is room, and returns how many it stored. */
static size_t list_open_captures(uint64_t *streams, size_t room) {
    size_t count = 0;
    if (LOAD(ever_ended) == LOAD(ever_captured)) return 0;
    lock();
    for (struct resource *each = trace->newest_resource; each && count < room; each = each->older)
        if ((uintptr_t)each->kind - (uintptr_t)capture_kinds < sizeof capture_kinds) streams[count++] = each->handle;
    unlock();
    return count;
}

bool has_open_capture(void) { return list_open_captures(&(uint64_t){0}, 1); }

/* While any is open, the number of the latest to begin. Otherwise 0. */
PUBLIC uint64_t faultcuda_capture_number(void) { return has_open_capture() ? LOAD(ever_captured) : 0; }

struct resource *fail_capture(uint64_t stream, struct site *site) {
    if (!is_captured(stream)) return NULL;
    discard_capture(stream);
    return capture_failed(stream, site);
}

/* For one that a test left open. The program may still destroy its graph, which it has no reason to think gone. */
PUBLIC void faultcuda_end_capture(uint64_t stream) {
    struct resource *graph = fail_capture(stream, NULL);
    if (graph) graph->settled = true;
}

void end_open_captures(void) {
    uint64_t streams[64];
    for (size_t count = list_open_captures(streams, LENGTH(streams)); count--;) faultcuda_end_capture(streams[count]);
}

/* A capture error invalidates the capture, and so does any error from launching a kernel into it. */
void invalidate_captures(const struct function *function, uint64_t stream, bool capture_error) {
    if (function->effects & BEGINS_CAPTURE || !(capture_error || function->kernel != NONE)) return;
    uint64_t streams[64] = {stream};
    bool has_stream = function->stream != NONE || function->kernel != NONE;
    for (size_t count = has_stream ? 1 : list_open_captures(streams, LENGTH(streams)); count--;)
        if (is_captured(streams[count])) invalidate_capture(streams[count]);
}
