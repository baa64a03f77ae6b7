/* A request to a caching allocator counts as a call, though most never reach CUDA. */
#include "shim.h"

#include <pthread.h>

struct block {
    struct entry entry;
    struct event request;
    uint64_t run;
};

static __thread struct {
    bool is_open, is_refused;
    struct facts facts;
} request;
static struct hook request_hook;
static bool has_pools, has_blocks; /* Reading a thread-local is a function call. */

static int succeed(void) { return 0; }

static void add_request_hook(void) {
    faultcuda_add_hook(&request_hook, "poolMalloc", succeed);
    set_stack_words(&request_hook, 0);
    STORE(has_pools, true);
}

bool begin_request(uint64_t size, uintptr_t stack, uintptr_t caller) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_request_hook);
    struct call call = {.args = {size}, .stack = stack, .caller = caller, .hook = &request_hook};
    request.is_open = false;
    request.facts = (struct facts){0};
    request.is_refused = is_request_failed(&call, &request.facts);
    request.is_open = true;
    return !request.is_refused;
}

PUBLIC uint64_t faultcuda_begin_request(uint64_t size) {
    return begin_request(size, (uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0));
}

static uint64_t block_key(uint64_t address) { return mix(address, 'B'); }

void faultcuda_end_request(uint64_t address) {
    request.is_open = false;
    if (!address || !(request.facts.site || LOAD(has_blocks))) return;
    request.facts.handle = address;
    lock();
    struct block *block = look_up(block_key(address));
    if (!block && request.facts.site && (block = allocate(sizeof *block))) insert(block, block_key(address));
    if (block) block->request = note_event(&request.facts, 0), block->run = trace->run;
    STORE(has_blocks, true);
    unlock();
}

/* The last request of this run that was given the address, or null. Only the pool knows if it is still in use. */
PUBLIC const struct event *faultcuda_request_at(uint64_t address) {
    lock();
    const struct block *block = look_up(block_key(address));
    const struct event *found = block && block->request.site && block->run == trace->run ? &block->request : NULL;
    unlock();
    return found;
}

bool is_for_a_pool(const struct function *function) {
    const bool allocates = (function->effects & (NULLS_OUTPUT | ASKS_A_POOL)) == NULLS_OUTPUT;
    return allocates && LOAD(has_pools) && request.is_open && !strcmp(function->family, "malloc");
}

bool is_request_refused(void) { return request.is_refused; }
