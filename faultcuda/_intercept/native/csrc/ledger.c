/* Which resources are alive, who acquired them, and which were released lately. */
#include "shim.h"

/* A second release of an older handle goes to CUDA, and is reported if CUDA refuses it. */
static struct resource *released[1 << 14];
static uint64_t releases;
static struct resource *unused;

static uint64_t key_of(const struct kind *kind, uint64_t handle) { return mix(mix(handle, 'R'), (uintptr_t)kind); }

struct resource *find_resource(const struct kind *kind, uint64_t handle) { return look_up(key_of(kind, handle)); }

static void end_life(struct resource *resource) {
    refund(resource->charged, resource->rules_armed, resource->size);
    *(resource->newer ? &resource->newer->older : &trace->newest_resource) = resource->older;
    if (resource->older) resource->older->newer = resource->newer;
    resource->count = resource->refused = 0;
}

/* Its handle becomes unknown, and not released. */
void forget(struct resource *resource) {
    if (resource->count) end_life(resource);
    withdraw(resource);
    resource->releases_before = UINT64_MAX;
    resource->newer = unused;
    unused = resource;
}

static struct resource *add_resource(const struct kind *kind, uint64_t handle) {
    struct resource *resource = unused ?: allocate(sizeof *resource);
    if (unused) unused = unused->newer;
    if (resource) insert(resource, key_of(kind, handle));
    return resource;
}

struct resource *acquire(struct kind *kind, const struct facts *facts, uint64_t context) {
    struct resource *resource = find_resource(kind, facts->handle) ?: add_resource(kind, facts->handle);
    if (!resource) return NULL;
    if (resource->count && kind->counted) {
        resource->count++;
        return resource;
    }
    if (resource->count) end_life(resource);
    resource->site = facts->site;
    resource->run = trace->run;
    resource->kind = kind;
    resource->handle = facts->handle;
    resource->size = facts->size;
    resource->context = context;
    resource->count = 1;
    resource->charged = facts->charged;
    resource->rules_armed = rules_armed;
    resource->releases_before = UINT64_MAX;
    resource->settled = resource->async_error_run = 0;
    resource->newer = NULL;
    if ((resource->older = trace->newest_resource)) trace->newest_resource->newer = resource;
    return trace->newest_resource = resource;
}

static void remember_release(struct resource *resource, struct site *site) {
    struct resource **turn = &released[releases % LENGTH(released)];
    if (*turn && (*turn)->releases_before == releases - LENGTH(released)) forget(*turn);
    *turn = resource;
    resource->releases_before = releases++;
    resource->released_by = site;
}

void release(struct resource *resource, struct site *site) {
    struct log *log = &trace->log;
    if (resource->count > 1) {
        resource->count--;
        resource->refused -= resource->refused > 0;
        return;
    }
    bool of_this_run = resource->site && resource->run == trace->run;
    if (of_this_run) resource->site->released_from = site;
    else if (site && log->retirements < LENGTH(log->retired)) log->retired[log->retirements++] = resource->handle;
    end_life(resource);
    if (resource->kind->counted || resource->kind->forgiving) forget(resource);
    else remember_release(resource, site);
}

/* Takes the lock itself. */
struct resource *note_implied_release(const struct kind *kind, uint64_t handle, struct site *site) {
    lock();
    struct resource *resource = find_resource(kind, handle);
    if (resource && resource->count) release(resource, site);
    else resource = NULL;
    unlock();
    return resource;
}

void forget_context(uint64_t context, struct site *site) {
    struct log *log = &trace->log;
    log->orphaned_by = site;
    log->orphanings = 0;
    for (struct resource *resource = trace->newest_resource, *older; resource; resource = older) {
        older = resource->older;
        if (resource->context != context) continue;
        if (resource->site && resource->count > resource->refused && log->orphanings < LENGTH(log->orphans))
            log->orphans[log->orphanings++] =
                (struct event){.site = resource->site, .handle = resource->handle, .size = resource->size};
        forget(resource);
    }
}

void note_bad_release(struct event event, struct site *earlier) {
    struct log *log = &trace->log;
    _Static_assert(LENGTH(log->bad) == MAX_BAD_RELEASES, "records.h must agree with the Python shim");
    if (event.site && log->bad_releases < LENGTH(log->bad))
        log->bad[log->bad_releases++] = (struct bad_release){event, earlier};
}

/* With `uncounted`, only if no run here answers for it and nothing has tried to release it. */
PUBLIC int64_t faultcuda_holds(uint64_t kind, uint64_t handle, uint64_t uncounted) {
    lock();
    struct resource *resource = find_resource(&kinds[kind], handle);
    bool held = resource && resource->count;
    if (held && uncounted) held = resource->count > resource->refused && (!resource->site || resource->kind->counted);
    unlock();
    return held;
}

/* The rest is for calls that reached the device by another way. */

PUBLIC void faultcuda_note_acquired(uint64_t kind, uint64_t handle, uint64_t context) {
    lock();
    acquire(&kinds[kind], &(struct facts){.handle = handle}, context);
    unlock();
}

/* Returns the resource's context, or NONE if it was not live. */
PUBLIC int64_t faultcuda_note_released(uint64_t kind, uint64_t handle) {
    lock();
    struct resource *resource = find_resource(&kinds[kind], handle);
    int64_t context = resource && resource->count ? (int64_t)resource->context : NONE;
    if (context != NONE) release(resource, NULL);
    unlock();
    return context;
}

PUBLIC void faultcuda_forget_context(uint64_t context) {
    lock();
    forget_context(context, NULL);
    unlock();
}
