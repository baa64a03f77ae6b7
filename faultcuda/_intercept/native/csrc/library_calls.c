/* What a library's call can report beside its status, and how its failure reaches a group of calls. */
#include "shim.h"

#include <stdlib.h>

/* Two versions of a library may be loaded. A binary's hooks lie side by side, so the nearest is this one's. */
static struct hook *sibling(const struct hook *hook, const char *symbol) {
    struct hook *nearest = NULL;
    if (!faultcuda_library_entry(symbol)) return NULL;
    for (struct hook *each = LOAD(all_hooks); each; each = each->next) {
        bool is_nearer = !nearest || labs(each - hook) < labs(nearest - hook);
        if (each->symbol && is_nearer && !strcmp(each->symbol, symbol)) nearest = each;
    }
    return nearest;
}

static uint64_t stream_of_handle(const struct call *call) {
    uint64_t stream = 0;
    struct hook *getter = sibling(call->hook, libraries[call->hook->function->library].stream_getter);
    if (getter) forward(&(struct call){.hook = getter, .args = {call->args[0], (uintptr_t)&stream}});
    return stream;
}

/* Needs the lock. */
static struct resource *communicator_of(const struct call *call) {
    return find_resource(&kinds[KIND_NCCL_COMMUNICATOR], read_word(call, call->hook->report));
}

void report_beside_success(const struct call *call, unsigned effect) {
    if (effect & REPORTS_INFO) {
        uint64_t info = read_word(call, call->hook->report);
        if (info) store_in_stream(info, 1, stream_of_handle(call));
        return;
    }
    lock();
    struct resource *communicator = communicator_of(call);
    if (communicator) communicator->async_error_run = trace->run;
    unlock();
}

void apply_async_error(const struct call *call) {
    lock();
    struct resource *communicator = communicator_of(call);
    if (communicator && communicator->async_error_run == trace->run)
        *(int *)call->args[1] = libraries[call->hook->function->library].async_error;
    unlock();
}

/* NCCL refuses a collective with no communicator, and so fails any open group. Else its other ranks would wait. */
void fail_in_group(const struct call *call) {
    struct hook *refused = call->hook->function->effects & ENDS_GROUP ? call->hook : sibling(call->hook, "ncclAllReduce");
    if (refused) forward(&(struct call){.hook = refused});
}
