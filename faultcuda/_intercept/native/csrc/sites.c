/* Where calls come from. Each distinct stack is described once, so that a repeated call costs one look-up. */
#include "shim.h"

static struct site *new_site(const char *function, const struct walk *walk) {
    struct frame *frames[2 * MAX_FRAMES];
    int depth = 0;
    for (; walk && depth < walk->depth; depth++) frames[depth] = native_frame(walk->addresses[depth]);
    if (walk) depth += python_frames(frames + depth);
    struct site *site = allocate(sizeof *site + depth * sizeof *frames);
    char *name = keep_text(function);
    if (trace->lost) return NULL;
    site->function = name;
    site->frames = memcpy(site + 1, frames, depth * sizeof *frames);
    site->depth = depth;
    site->test = trace->tests_ended;
    return site;
}

/* `key` tells apart calls from one stack. With no `caller`, the site has no frames. Null if the trace is full. */
struct site *site_of(const char *function, uint64_t key, uintptr_t stack, uintptr_t caller) {
    const struct walk *walk = caller ? unwind(stack, caller) : NULL;
    key = mix(walk ? python_key(mix(key, walk->key)) : key, 'S' + (trace->tests_ended << 8));
    struct site *site = look_up(key);
    if (!site && (site = new_site(function, walk))) insert(site, key);
    return site;
}

void reach(struct site *site) {
    if (site->run != trace->run) {
        STORE(site->count, 0);
        site->count_to_fault = 0;
        site->released_from = NULL;
        site->reached_before = trace->log.reached;
        trace->log.reached = site;
        STORE(site->run, trace->run);
    }
    /* Only a site with no frames is also counted without the lock. */
    if (site->depth) site->count++;
    else ADD(site->count, 1);
}
