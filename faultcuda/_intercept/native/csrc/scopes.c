/* What faultcuda.hpp calls. A program outlives the version that it was built with, so these signatures must stay. */
#include "shim.h"

#include <stdlib.h>

static void note_scoped_fault(const char *spec) {
    struct scoped_fault *fault = trace->log.scoped;
    for (; fault && fault->test == trace->tests_ended; fault = fault->older)
        if (!strcmp(fault->spec, spec)) return;
    if (!(fault = allocate(sizeof *fault)) || !(fault->spec = keep_text(spec))) return;
    fault->test = trace->tests_ended;
    fault->older = trace->log.scoped;
    trace->log.scoped = fault;
}

/* Returns the scope, or 0. The refusal is then a message to free, or null if faultcuda gave no answer. */
PUBLIC uint64_t faultcuda_scope_begin(const char *spec, char **refusal) {
    publish(); /* The trace must tell of a fault that meets no call. */
    lock();
    struct answer answer = ask_for_rules(spec, count_free_slots());
    struct rule *rules = (struct rule *)answer.text;
    size_t count = answer.is_yes ? answer.size / sizeof *rules : 0;
    for (size_t i = 0; i < count; i++) note_scoped_fault(rules[i].spec);
    uint64_t scope = arm_scope(rules, count);
    unlock();
    if (answer.is_yes) free(rules);
    *refusal = answer.is_yes ? NULL : answer.text;
    return scope;
}

PUBLIC void faultcuda_scope_end(uint64_t scope) {
    lock();
    disarm_scope(scope);
    unlock();
}

PUBLIC uint64_t faultcuda_scope_fired(uint64_t scope) {
    lock();
    uint64_t firings = scope_firings(scope);
    unlock();
    return firings;
}

/* A release that was made to fail counts as done, as it does for a leak. */
static bool is_live_since(const struct resource *resource, uint64_t scope) {
    return resource->site && resource->count > resource->refused &&
           (!scope || resource->rules_armed > rules_armed_before(scope));
}

/* Newest first. With no `copies`, only counts them. */
static size_t copy_live_resources(uint64_t scope, struct resource *copies) {
    size_t count = 0;
    for (const struct resource *each = trace->newest_resource; each; each = each->older) {
        if (!is_live_since(each, scope)) continue;
        if (copies) copies[count] = *each;
        count++;
    }
    return count;
}

typedef void resource_visitor(void *context, const char *function, const char *kind, const char *site, uint64_t handle,
                              uint64_t size);

/* Visits what is live and was acquired in the scope or, with 0, at any time. False if faultcuda gave no answer. */
PUBLIC bool faultcuda_scope_live(uint64_t scope, resource_visitor *visit, void *context) {
    lock();
    struct resource *live = calloc(copy_live_resources(scope, NULL) + 1, sizeof *live);
    size_t count = live ? copy_live_resources(scope, live) : 0;
    unlock();
    bool is_answered = live;
    while (is_answered && count) {
        const struct resource *each = &live[--count];
        struct answer answer = ask_about_resource(each);
        const char *kind = answer.text;
        if (answer.is_yes) visit(context, each->site->function, kind, strchr(kind, 0) + 1, each->handle, each->size);
        is_answered = answer.text;
        free(answer.text);
    }
    free(live);
    return is_answered;
}
