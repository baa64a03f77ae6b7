/* The armed faults, and which calls they fail. */
#include "shim.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(slot) (1ull << (slot))
#define FOR_EACH(slot, bits) for (uint64_t left = bits, slot; left && (slot = __builtin_ctzll(left), 1); left &= left - 1)

_Static_assert(LIBRARY_COUNT <= LENGTH(((struct rule *)0)->statuses), "a rule needs a status for each library");

static struct slot {
    struct rule *rule; /* `own`, or one in the file that all of a command's processes share. */
    uint64_t arming_order, firings;
    int64_t bytes_used;
    char *spec; /* In the trace. */
    struct rule own;
} slots[MAX_RULES];

static struct {
    uint64_t thread;
    char name[64];
} python_threads[256];

static uint64_t armed; /* A bit for each slot. */
uint64_t rules_armed;

/* Which functions. */

static bool is_named(const struct rule *rule, const struct hook *hook) {
    const char *found = rule->functions;
    while (*found && (found = strstr(found + 1, hook->name)))
        if (found[-1] == ' ' && found[strlen(hook->name)] == ' ') return true;
    return false;
}

/* Whether the rule covers this call, as in `CallSet.holds`. With no site, whether it may cover any call of the hook. */
static bool is_in_scope(const struct rule *rule, const char *family, const struct hook *hook, const struct site *site) {
    if (rule->needs & ~hook->function->effects) return false;
    if (hook->function->effects & ASKS_A_POOL && !rule->reaches_pools) return false;
    if (rule->library) return rule->library >> hook->function->library & 1 && !(hook->function->effects & INFALLIBLE);
    if (rule->all_fallible) return !(hook->function->effects & INFALLIBLE) && !(site && site->may_be_runtime_query);
    return (*family && !strcmp(family, hook->function->family) && !(site && site->frees_null)) || is_named(rule, hook);
}

void find_rules_for(struct hook *hook) {
    uint64_t found = 0;
    FOR_EACH(slot, armed) {
        const struct rule *rule = slots[slot].rule;
        if (rule->at_exit && !LOAD(trace->exiting)) continue;
        if (is_in_scope(rule, rule->onward ? rule->onward_family : rule->family, hook, NULL)) found |= BIT(slot);
    }
    STORE(hook->rules, found);
}

static void refresh_hooks(void) {
    for (struct hook *hook = all_hooks; hook; hook = hook->next) find_rules_for(hook);
}

void faultcuda_exiting(void) {
    lock();
    STORE(trace->exiting, 1);
    refresh_hooks();
    unlock();
}

/* Arming. A slot's number stands for the rule in it. */

static int arm(struct rule *rule, bool shared) {
    if (!~armed) return NONE;
    int index = __builtin_ctzll(~armed);
    struct slot *slot = &slots[index];
    *slot = (struct slot){.rule = shared ? rule : &slot->own, .arming_order = rules_armed++};
    if (!shared) slot->own = *rule;
    armed |= BIT(index);
    refresh_hooks();
    return index;
}

struct rule *map_rules(size_t *count) {
    int file = open_in_folder("rules", O_RDWR);
    size_t size = lseek(file, 0, SEEK_END);
    struct rule *rules = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    *count = rules == MAP_FAILED ? 0 : size / sizeof *rules;
    return rules;
}

void inherit_rules(void) {
    size_t count;
    struct rule *rules = map_rules(&count);
    for (size_t i = 0; i < count; i++) arm(&rules[i], true);
}

PUBLIC int faultcuda_arm(struct rule *rule) {
    lock();
    int index = arm(rule, false);
    unlock();
    return index;
}

PUBLIC void faultcuda_disarm(uint64_t slot) {
    lock();
    armed &= ~BIT(slot);
    refresh_hooks();
    unlock();
}

PUBLIC uint64_t faultcuda_count(uint64_t slot, uint64_t more) { return ADD(slots[slot].rule->matches, more); }
PUBLIC int64_t faultcuda_charge(uint64_t slot, int64_t size) { return ADD(slots[slot].bytes_used, size); }

/* The faults of one faultcuda::inject. */

int count_free_slots(void) { return __builtin_popcountll(~armed); }

uint64_t arm_scope(struct rule *rules, size_t count) {
    uint64_t scope = 0;
    for (size_t i = 0; i < count; i++) scope |= BIT(arm(&rules[i], false));
    return scope;
}

/* Its sticky error ends with it, or no later test of the process could use CUDA. */
void disarm_scope(uint64_t scope) {
    FOR_EACH(slot, scope) {
        const struct rule *rule = slots[slot].rule;
        if (!rule->sticky || !slots[slot].firings) continue;
        if (LOAD(trace->sticky) == rule->error) STORE(trace->sticky, 0);
        if (LOAD(trace->pending) == rule->error) STORE(trace->pending, 0);
    }
    armed &= ~scope;
    refresh_hooks();
}

uint64_t scope_firings(uint64_t scope) {
    uint64_t firings = 0;
    FOR_EACH(slot, scope) firings += slots[slot].firings;
    return firings;
}

uint64_t rules_armed_before(uint64_t scope) { return slots[__builtin_ctzll(scope)].arming_order; }

bool has_fired(void) {
    FOR_EACH(slot, armed) if (LOAD(slots[slot].rule->matches) >= slots[slot].rule->nth) return true;
    return false;
}

const struct rule *any_rule(void) { return armed ? slots[__builtin_ctzll(armed)].rule : NULL; }

/* Budgets. */

/* `armed_then` is what rules_armed was at the charge. A slot may since have gone to another rule. */
void refund(uint64_t charged, uint64_t armed_then, uint64_t size) {
    FOR_EACH(slot, charged) if (slots[slot].arming_order < armed_then) ADD(slots[slot].bytes_used, -size);
}

void cap_memory_report(uint64_t *free, uint64_t *total) {
    FOR_EACH(slot, armed) {
        const struct rule *rule = slots[slot].rule;
        if (!rule->limits_device_memory) continue;
        uint64_t used = LOAD(slots[slot].bytes_used);
        uint64_t left_over = used < rule->memory_limit ? rule->memory_limit - used : 0;
        if (free && *free > left_over) *free = left_over;
        if (total && *total > rule->memory_limit) *total = rule->memory_limit;
    }
}

/* Threads. Python's names for them are not the system's. */

PUBLIC void faultcuda_name_thread(uint64_t thread, const char *name) {
    static size_t named;
    lock();
    size_t i = 0;
    while (i < LENGTH(python_threads) && python_threads[i].thread != thread) i++;
    if (i == LENGTH(python_threads)) i = named++ % LENGTH(python_threads);
    python_threads[i].thread = thread;
    snprintf(python_threads[i].name, sizeof python_threads[i].name, "%s", name);
    unlock();
}

void thread_name(char name[64]) {
    uint64_t self = syscall(SYS_gettid);
    for (size_t i = 0; i < LENGTH(python_threads); i++)
        if (python_threads[i].thread == self) return (void)strcpy(name, python_threads[i].name);
    prctl(PR_GET_NAME, name);
}

/* Deciding. */

static bool selects_site(uint64_t slot, struct site *site) {
    if (!*slots[slot].rule->matcher_socket) return true;
    if (site->rules_armed != rules_armed) site->asked = site->selected = 0;
    site->rules_armed = rules_armed;
    if (!(site->asked & BIT(slot)) && ask_matcher(slots[slot].rule, site)) site->selected |= BIT(slot);
    site->asked |= BIT(slot);
    return site->selected & BIT(slot);
}

static bool selects_thread(const struct rule *rule) {
    char name[64];
    return !*rule->thread || (thread_name(name), !strcmp(name, rule->thread));
}

static bool is_due(uint64_t slot, const struct hook *hook, struct facts *facts) {
    struct rule *rule = slots[slot].rule;
    if (rule->reaches_pools && !rule->is_for_one_stack && is_for_a_pool(hook->function)) return false;
    bool spreads = rule->onward && LOAD(rule->matches) >= rule->nth && !(rule->is_for_one_stack && facts->site->is_in_library);
    if (spreads && is_in_scope(rule, rule->onward_family, hook, facts->site)) return true;
    if (!is_in_scope(rule, rule->family, hook, facts->site) || facts->size < rule->min_size) return false;
    if (!selects_thread(rule) || !selects_site(slot, facts->site)) return false;
    if (rule->limited) {
        facts->charged |= BIT(slot);
        uint64_t total = ADD(slots[slot].bytes_used, facts->size);
        if (total <= rule->memory_limit && facts->size <= rule->memory_limit)
            return false;
    }
    uint64_t match = ADD(rule->matches, 1);
    return match >= rule->nth && (!rule->times || match - rule->nth < rule->times);
}

static void keep_last_firing(struct log *log) {
    struct kept_firing **link = log->last_kept ? &log->last_kept->next : &trace->kept_firings;
    if (!*link && !(*link = allocate(sizeof **link))) return;
    (log->last_kept = *link)->firing = log->last_firing;
    log->firings++;
}

static void note_firing(struct slot *slot, const struct facts *facts, uint64_t error) {
    struct log *log = &trace->log;
    slot->spec = slot->spec ?: keep_text(slot->rule->spec);
    log->last_firing = (struct firing){{facts->site, facts->handle, facts->size, error}, slot->spec, ""};
    thread_name(log->last_firing.thread);
    if (!log->firings) {
        log->events_before_firing = log->events;
        for (struct site *site = log->reached; site; site = site->reached_before) site->count_to_fault = LOAD(site->count);
    }
    if (slot->firings++ < MAX_FIRINGS || !log->firings) keep_last_firing(log);
}

static uint64_t earliest_armed(uint64_t among) {
    uint64_t earliest = __builtin_ctzll(among);
    FOR_EACH(slot, among) if (slots[slot].arming_order < slots[earliest].arming_order) earliest = slot;
    return earliest;
}

/* Every rule counts the call. Of those that are due, the one that was armed first gives the error. */
const struct rule *due_rule(const struct hook *hook, struct facts *facts) {
    uint64_t due = 0;
    FOR_EACH(slot, hook->rules) if (is_due(slot, hook, facts)) due |= BIT(slot);
    const struct rule *first = due ? slots[earliest_armed(due)].rule : NULL;
    for (; due; due &= ~BIT(earliest_armed(due))) note_firing(&slots[earliest_armed(due)], facts, first->error);
    return first;
}
