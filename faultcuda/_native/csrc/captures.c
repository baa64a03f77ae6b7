/* Stream captures. The ledger holds an open one as a resource, whose handle is the stream. */
#include "shim.h"

static struct kind capture = {.in_context = true};
static uint64_t ever_captured;

void capture_began(const struct hook *hook, const struct facts *facts) {
    struct facts entry = {facts->site, .handle = facts->stream, .size = strstr(hook->name, "ToGraph") != NULL};
    uint64_t context = current_context();
    STORE(ever_captured, 1);
    lock();
    acquire(&capture, &entry, context);
    unlock();
}

/* Returns whether its graph is a new one, and not one that it was given. */
bool capture_ended(uint64_t stream) {
    if (!LOAD(ever_captured)) return true;
    lock();
    struct resource *open = find_resource(&capture, stream);
    bool is_new = !open || !open->size;
    if (open) forget(open);
    unlock();
    return is_new;
}

bool is_captured(uint64_t stream) { return LOAD(ever_captured) && stream && is_capturing(stream); }

void end_capture(uint64_t stream) {
    if (!is_captured(stream)) return;
    discard_capture(stream);
    capture_ended(stream);
}

PUBLIC void faultcuda_end_capture(uint64_t stream) { end_capture(stream); }

/* A capture error invalidates the capture, and so does any error from launching a kernel into it. */
void spoil_capture(const struct function *function, uint64_t stream, bool capture_error) {
    if (function->effects & BEGINS_CAPTURE || !(capture_error || function->kernel != NONE)) return;
    uint64_t streams[64] = {stream};
    size_t count = function->stream != NONE || function->kernel != NONE;
    lock();
    for (struct resource *each = count ? NULL : trace->newest; each && count < LENGTH(streams); each = each->older)
        if (each->kind == &capture) streams[count++] = each->handle;
    unlock();
    while (count--)
        if (is_captured(streams[count])) invalidate_capture(streams[count]);
}
