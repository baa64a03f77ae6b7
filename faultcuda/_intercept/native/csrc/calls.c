/* What happens to a call: it is counted, judged by the rules, failed or forwarded, and entered in the ledger. */
#include "shim.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Calls with these effects matter even where no rule does. */
enum {
    WATCHED = BEGINS_CAPTURE | ENDS_CAPTURE | CLEARS_CONTEXT | REPORTS_MEMORY | READS_LAST_ERROR | ADOPTS_CHILD_GRAPH |
              SETS_EXECUTABLE | READS_ASYNC_ERROR
};

struct hook *all_hooks;
static __thread unsigned char quiet; /* The Python shim is making this call, and has counted it. */
static bool may_be_quiet;            /* Reading a thread-local is a function call. */
static __thread int last_error;      /* Injected into a runtime function. The real runtime keeps its own. */
static uint64_t unloads;             /* After one, a kernel's handle may stand for another kernel. */

PUBLIC unsigned char *faultcuda_quiet(void) {
    STORE(may_be_quiet, true);
    return &quiet;
}

static int compare_names(const void *name, const void *row) { return strcmp(name, ((const struct function *)row)->name); }

void faultcuda_add_hook(struct hook *hook, const char *symbol, void *real) {
    /* Only cuGetProcAddress can find a function that the catalog does not know. */
    const struct function *no_row = &library_rows[LIBRARY_DRIVER];
    memcpy(hook->name, symbol, strnlen(symbol, sizeof hook->name - 1));
    hook->name[strcspn(hook->name, "_")] = 0;
    hook->function = bsearch(hook->name, functions, LENGTH(functions), sizeof *functions, compare_names) ?: no_row;
    hook->real = real;
    hook->keeps_last_error = libraries[hook->function->library].keeps_last_error;
    hook->resolves = !strcmp(hook->name, "cuGetProcAddress");
    hook->initializes = !strcmp(hook->name, "cuInit");
    hook->waits_for_context = !strcmp(hook->name, "cuCtxSynchronize");
    hook->waits_for_event = !strcmp(hook->name, "cuStreamWaitEvent");
    hook->per_thread_stream |= strstr(symbol, "_pt") != NULL;
    enlist_hook(hook);
}

void enlist_hook(struct hook *hook) {
    lock();
    hook->next = all_hooks;
    all_hooks = hook;
    find_rules_for(hook);
    unlock();
}

static bool sets_last_error(const struct hook *hook, int status) {
    return hook->keeps_last_error && status && status != NOT_READY;
}

static bool is_success(const struct function *function, int status) {
    return !status || status == libraries[function->library].in_progress;
}

uint64_t forward(const struct call *call) {
    if (call->hook->is_simulated) return simulate(call);
    if (!call->hook->real) return NOT_FOUND;
    uint64_t result = call_real(call);
    if (call->hook->initializes && !(int)result) STORE(trace->has_started_cuda, 1);
    /* The runtime's own last error is now the later one. */
    if (sets_last_error(call->hook, result) && !(call->hook->function->effects & INFALLIBLE)) last_error = 0;
    return result;
}

static bool frees_null(const struct function *function, const struct facts *facts) {
    return function->role == '-' && !facts->handle && function->kind != &kinds[KIND_PRIMARY_CONTEXT];
}

static bool may_be_runtime_query(const struct call *call) {
    return call->hook->function->effects & ASKED_BY_RUNTIME && holds_runtime(call->caller);
}

/* Counting. */

static void count_without_stack(struct hook *hook) {
    struct site *site = LOAD(hook->site);
    if (site && LOAD(site->run) == LOAD(trace->run)) {
        ADD(site->count, 1);
        return;
    }
    lock();
    if (!hook->site) STORE(hook->site, site_of(hook->name, (uintptr_t)hook, 0, 0));
    if (hook->site) reach(hook->site);
    unlock();
}

static struct site *count_with_stack(const struct call *call, const struct facts *facts) {
    bool null = frees_null(call->hook->function, facts);
    uint64_t key = mix((uintptr_t)call->hook + null, facts->kernel ? mix(facts->kernel, LOAD(unloads)) : 0);
    lock();
    struct site *site = site_of(call->hook->name, key, call->stack, call->caller);
    if (site) {
        site->frees_null = null;
        site->is_in_library = is_in_library(call->caller);
        site->may_be_runtime_query = may_be_runtime_query(call);
        reach(site);
    }
    if (site && facts->kernel && !site->kernel) {
        unlock();
        const char *name = kernel_name(facts->kernel);
        lock();
        site->kernel = site->kernel ?: keep_text(name);
    }
    unlock();
    return site;
}

/* Failing. */

static void note_failed_release(struct resource *resource, struct hook *hook, const struct facts *facts) {
    if (!resource || resource->refused >= resource->count) return;
    resource->refused++;
    resource->release = hook;
    resource->release_size = facts->size;
    resource->released_by = facts->site;
}

/* Give a failure the effects of a real one. */
static void fail(const struct call *call, const struct facts *facts, bool capture_error) {
    const struct function *function = call->hook->function;
    if (function->effects & ENDS_CAPTURE) fail_capture(facts->stream, facts->site);
    else if (function->effects & (JOINS_GROUP | ENDS_GROUP)) fail_in_group(call);
    else invalidate_captures(function, facts->stream, capture_error);
    bool gives_null = function->role == '+' && function->effects & NULLS_OUTPUT;
    if (gives_null && call->args[function->handle]) *(uint64_t *)call->args[function->handle] = 0;
    lock();
    refund(facts->charged, rules_armed, facts->size);
    if (function->role == '-') note_failed_release(find_resource(function->kind, facts->handle), call->hook, facts);
    unlock();
}

static bool survives_sticky(const struct function *function, const struct facts *facts) {
    if (facts->site && facts->site->is_in_library && any_rule() && any_rule()->is_for_one_stack) return true;
    return function->effects & SURVIVES_STICKY || (!facts->size && function->effects & SURVIVES_STICKY_IF_EMPTY);
}

static int perform(const struct call *, struct facts *, bool releases);

/* Whether a sticky error or a rule decides the call's status. */
static bool is_failed(const struct call *call, struct facts *facts, bool releases, int *status) {
    const struct function *function = call->hook->function;
    if (!(LOAD(call->hook->rules) | LOAD(trace->sticky) | LOAD(trace->pending))) return false;
    if (LOAD(trace->has_inherited_cuda)) return false;
    bool capture_error = false, deferred = false;
    int error = 0;
    lock();
    if (LOAD(trace->pending) && function->effects & SYNCHRONIZES)
        STORE(trace->sticky, __atomic_exchange_n(&trace->pending, 0, __ATOMIC_ACQ_REL));
    if (!survives_sticky(function, facts)) error = LOAD(trace->sticky);
    if (error && call->hook->symbol) error = libraries[function->library].after_fault;
    const struct rule *rule = error || !facts->site ? NULL : due_rule(call->hook, facts);
    if (rule && rule->needs) {
        const unsigned effect = rule->twin_skipped ? 0 : rule->needs;
        note_event(facts, rule->error);
        unlock();
        if (effect & REPORTS_ASYNC_ERROR) report_beside_success(call, effect);
        if (!(*status = perform(call, facts, releases)) && effect & REPORTS_INFO) report_beside_success(call, effect);
        return true;
    }
    if (rule) {
        error = rule->statuses[function->library];
        capture_error = rule->breaks_capture;
        deferred = rule->sticky && function->effects & DEFERS_STICKY;
        if (rule->sticky) STORE(trace->pending, deferred ? rule->error : 0);
        if (rule->sticky && !deferred) STORE(trace->sticky, rule->error);
    }
    if (error) note_event(facts, error);
    const struct rule *cause = rule ?: any_rule();
    bool skipped = cause && cause->twin_skipped, performed = cause && cause->twin_performed;
    unlock();
    if (!error) return false;
    if (rule && rule->sticky && function->effects & WAITS_BEFORE_STICKY && !has_open_capture()) forward(call);
    if (performed) perform(call, facts, releases);
    else if (!deferred) fail(call, facts, capture_error);
    *status = deferred || skipped ? 0 : error;
    if (sets_last_error(call->hook, *status)) last_error = *status;
    return true;
}

/* Forwarding. */

/* Closes the capture, and returns whether it ended in a graph that existed before. */
static bool ends_in_older_graph(const struct facts *facts) {
    if (capture_ended(facts->stream)) return true;
    lock();
    struct resource *graph = find_resource(&kinds[KIND_GRAPH], facts->handle);
    bool is_live = graph && graph->count;
    unlock();
    return is_live;
}

static int perform_acquisition(const struct call *call, struct facts *facts) {
    const struct function *function = call->hook->function;
    int status = forward(call);
    const bool succeeded = is_success(function, status);
    if (succeeded && function->role == '+') facts->handle = read_handle(function->kind, call->args[function->handle], 0);
    bool owned = true;
    if (!(function->effects & ENDS_CAPTURE)) owned = function->stream == NONE || !is_captured(facts->stream);
    else if (status) capture_failed(facts->stream, facts->site);
    else owned = !ends_in_older_graph(facts);
    bool acquired = succeeded && (facts->handle || function->kind == &kinds[KIND_PRIMARY_CONTEXT]);
    bool in_context = function->kind->in_context && !(function->effects & OUTLIVES_CONTEXT);
    uint64_t context = acquired && in_context ? current_context() : 0;
    lock();
    if (acquired && owned) {
        acquire(function->kind, facts, context);
        for (int i = 1; function->count != NONE && i < (int)call->args[function->count]; i++) {
            struct facts further = {facts->site, .handle = read_handle(function->kind, call->args[function->handle], i)};
            acquire(function->kind, &further, 0);
        }
    } else {
        struct resource *earlier = acquired ? find_resource(function->kind, facts->handle) : NULL;
        if (earlier && !earlier->count) forget(earlier);
        refund(facts->charged, rules_armed, facts->size);
    }
    note_event(facts, status);
    unlock();
    return status;
}

/* Whether the handle was released before. Forwarding it could crash, or free a reused handle. */
static bool is_double_release(const struct call *call, const struct facts *facts, int *status) {
    struct kind *kind = call->hook->function->kind;
    lock();
    struct resource *resource = find_resource(kind, facts->handle);
    bool repeated = resource && !resource->count;
    if (repeated && kind == &kinds[KIND_MEMORY]) {
        unlock();
        bool reused = is_allocation(facts->handle); /* By a way that has no hook. */
        lock();
        resource = find_resource(kind, facts->handle);
        repeated = !reused && resource && !resource->count;
    }
    if (repeated) {
        *status = resource->settled ? 0 : kind->bad_release;
        if (*status) note_bad_release(note_event(facts, *status), resource->released_by);
        else resource->released_by = facts->site;
        resource->settled = false;
        if (sets_last_error(call->hook, *status)) last_error = *status;
    }
    unlock();
    return repeated;
}

/* One unmapping can cover several mappings. */
static void release_next_mappings(const struct facts *facts, uint64_t first_size) {
    struct resource *next;
    for (uint64_t done = first_size; done && done < facts->size; done += next->size) {
        if (!(next = find_resource(&kinds[KIND_MAPPING], facts->handle + done)) || !next->count) return;
        release(next, facts->site);
    }
}

static bool means_bad_handle(const struct hook *hook, int status) {
    const struct kind *kind = hook->function->kind;
    if (hook->symbol) return status == kind->bad_release;
    for (size_t i = 0; i < LENGTH(kind->refusals); i++)
        if (kind->refusals[i] == status) return true;
    return false;
}

static int perform_release(const struct call *call, const struct facts *facts) {
    struct kind *kind = call->hook->function->kind;
    /* It comes off the books first: once it is released, another thread may be given the same handle. */
    lock();
    struct resource *resource = find_resource(kind, facts->handle);
    bool known = resource && resource->count;
    uint64_t context = known ? resource->context : 0, size = known ? resource->size : 0;
    if (known) release(resource, facts->site);
    if (kind == &kinds[KIND_MAPPING]) release_next_mappings(facts, size);
    note_event(facts, 0);
    unlock();
    int status = forward(call);
    if (kind->lasting) ADD(unloads, 1);
    if (is_success(call->hook->function, status)) return status;
    lock();
    struct event event = note_event(facts, status);
    struct facts kept = {.handle = facts->handle, .size = size};
    if (known) note_failed_release(acquire(kind, &kept, context), call->hook, facts);
    else if (means_bad_handle(call->hook, status)) note_bad_release(event, NULL);
    unlock();
    return status;
}

/* The context that the call may end, or 0. That can be asked only before the call. */
static uint64_t context_at_stake(const struct call *call) {
    const struct hook *hook = call->hook;
    if (hook->function->kind == &kinds[KIND_CONTEXT]) return call->args[0];
    /* The runtime's reset takes no device, and does nothing unless a primary context is current. */
    return hook->function->library == LIBRARY_RUNTIME ? current_context_if_primary() : primary_context(call->args[0]);
}

static void apply_effects(const struct call *call, const struct facts *facts) {
    const struct function *function = call->hook->function;
    const unsigned effects = function->effects;
    if (effects & BEGINS_CAPTURE) capture_began(call, facts);
    if (effects & ABANDONS_CAPTURE) capture_failed(facts->handle, facts->site);
    if (effects & ADOPTS_CHILD_GRAPH) adopt_child_graph(first_handle(call), facts->site);
    if (effects & SETS_EXECUTABLE) set_executable(first_handle(call), function->graph == NONE ? 0 : call->args[function->graph]);
    if (effects & READS_ASYNC_ERROR) apply_async_error(call);
    if (effects & LAUNCHES_GRAPH) graph_launched(first_handle(call), facts->site);
    if (effects & REPORTS_MEMORY && facts->site) {
        lock();
        cap_memory_report((uint64_t *)call->args[0], (uint64_t *)call->args[1]);
        unlock();
    }
}

static void note_real_error(const struct facts *facts, int status) {
    struct log *log = &trace->log;
    _Static_assert(LENGTH(log->real_errors) == MAX_REAL_ERRORS, "records.h must agree with the Python shim");
    lock();
    struct real_error error = {{facts->site, facts->handle, facts->size, status}, has_fired()};
    size_t i = 0;
    for (; i < log->real_error_count; i++)
        if (log->real_errors[i].event.site == facts->site && log->real_errors[i].after_fault == error.after_fault) break;
    if (i == log->real_error_count && i < LENGTH(log->real_errors)) log->real_errors[log->real_error_count++] = error;
    unlock();
}

/* `releases` is false for a call that frees null, or that only adds a node to a graph. */
static int perform(const struct call *call, struct facts *facts, bool releases) {
    const struct function *function = call->hook->function;
    /* The runtime ends its context as the process exits. That must not hide what the program left. */
    uint64_t context = function->effects & CLEARS_CONTEXT && !LOAD(trace->exiting) ? context_at_stake(call) : 0;
    bool acquires = function->role == '+' || function->role == '=';
    int status = acquires ? perform_acquisition(call, facts) : releases ? perform_release(call, facts) : (int)forward(call);
    if (function->effects & READS_LAST_ERROR && last_error) {
        lock();
        note_event(facts, status = last_error);
        unlock();
    }
    if (function->effects & CLEARS_LAST_ERROR) last_error = 0;
    bool is_error = !is_success(function, status) && status != NOT_READY;
    if (is_error && facts->site && !(function->effects & INFALLIBLE)) note_real_error(facts, status);
    if (status) return status;
    apply_effects(call, facts);
    if (context && !(function->kind == &kinds[KIND_PRIMARY_CONTEXT] && primary_context(call->args[0]))) {
        lock();
        forget_context(context, facts->site);
        unlock();
    }
    return 0;
}

/* The runtime unloads its modules and its context as the process exits. Those calls are not the program's. */
static bool is_teardown(const struct function *function) {
    return function->role == '-' && function->kind->lasting && LOAD(trace->exiting);
}

/* Whether the call is part of a run even where no rule names it. */
static bool is_always_counted(const struct call *call) {
    const unsigned effects = call->hook->function->effects;
    if (effects & INFALLIBLE) return effects & READS_LAST_ERROR;
    if (is_for_a_pool(call->hook->function)) return false;
    /* With its stack, runtime_queries.py can tell whose call it is. */
    return !may_be_runtime_query(call) || LOAD(trace->whole_stacks);
}

/* The ledger follows uncounted calls too: it must know that a handle is in use again. */
static __attribute__((noinline)) int follow(const struct call *call, bool counted) {
    const struct function *function = call->hook->function;
    struct facts facts = read_facts(call);
    if (counted) facts.site = count_with_stack(call, &facts);
    bool releases = function->role == '-' && !frees_null(function, &facts);
    if (releases && function->stream != NONE) releases = !is_captured(facts.stream);
    int status;
    if (counted && releases && is_double_release(call, &facts, &status)) return status;
    if (counted && is_failed(call, &facts, releases, &status)) return status;
    return perform(call, &facts, releases);
}

static bool is_watching(void) { return !(LOAD(may_be_quiet) && quiet) && !LOAD(trace->paused); }

bool is_request_failed(const struct call *call, struct facts *facts) {
    if (LOAD(trace->lost) || !is_watching() || !(any_rule() || LOAD(trace->whole_stacks))) return false;
    if (!LOAD(is_published)) publish();
    *facts = read_facts(call);
    facts->site = count_with_stack(call, facts);
    int status;
    return is_failed(call, facts, false, &status) && status;
}

static uint64_t take_call(const struct call *call) {
    struct hook *hook = call->hook;
    const struct function *function = hook->function;
    if (hook->symbol && is_in_library(call->caller)) return hook->real ? call_real(call) : forward(call);
    if (!LOAD(is_published)) publish();
    /* NVIDIA's compilers try the driver for their cache, and do as well without it. */
    if (LOAD(trace->lost) || (hook->initializes && is_compiler(call->caller))) return forward(call);
    if (function->effects & REVEALS_RUNTIME) note_runtime(call->caller);
    if (is_for_a_pool(function) && is_request_refused()) return OUT_OF_MEMORY;
    bool counted = is_watching() && !is_teardown(function);
    bool watched = function->role || function->effects & WATCHED || (function->effects & LAUNCHES_GRAPH && has_memory_nodes());
    bool may_fail = LOAD(hook->rules) | LOAD(trace->sticky) | LOAD(trace->pending);
    counted = counted && (is_always_counted(call) || LOAD(hook->rules));
    if (watched || (counted && (may_fail || LOAD(trace->whole_stacks)))) return follow(call, counted);
    if (counted) count_without_stack(hook);
    return forward(call);
}

static __attribute__((noinline)) uint64_t take_call_under_conditions(const struct call *call) {
    if (LOAD(trace->lost) || LOAD(trace->paused) || LOAD(trace->exiting) || LOAD(trace->has_inherited_cuda))
        return take_call(call);
    before_call(call);
    uint64_t result = take_call(call);
    after_call(call, LOAD(may_be_quiet) && quiet);
    return result;
}

uint64_t faultcuda_call(const struct call *call) {
    return LOAD(conditions) ? take_call_under_conditions(call) : take_call(call);
}

/* Ending a test. */

/* A statically linked runtime does not export the function, and so cannot be asked. */
void note_left_error(void) {
    int (*peek)(void) = trace->log.firings ? dlsym(RTLD_DEFAULT, "cudaPeekAtLastError") : NULL;
    if (!peek) return;
    *faultcuda_quiet() = 1;
    trace->log.left_error = peek();
    quiet = 0;
}

/* The next round is not to fail of what the test itself skipped. */
void end_round(void) {
    if (!LOAD(is_published)) return;
    *faultcuda_quiet() = 1;
    int left = clear_last_errors();
    if (trace->log.firings) trace->log.left_error = last_error ?: left;
    last_error = quiet = 0;
}

/* Make a release that was failed, so that the resource does not outlive the test. */
PUBLIC void faultcuda_settle(struct resource *resource) {
    lock();
    struct resource was = *resource;
    if (was.refused) {
        release(resource, NULL);
        resource->settled = !resource->count;
    }
    unlock();
    /* Any stream is left out, since it may be gone. */
    struct call call = {.hook = was.release, .args = {was.handle, was.release_size}};
    if (was.kind->released_by_address) call.args[0] = (uintptr_t)&was.handle;
    if (was.refused) call_in_context(was.context, &call);
}

PUBLIC void faultcuda_clear_errors(void) {
    last_error = 0;
    STORE(trace->sticky, 0);
    STORE(trace->pending, 0);
}
