/* The shim's parts, in the order in which a call meets them. Only PUBLIC names leave the library. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "catalog.h" /* Generated: the constants of the catalog, such as its effects. */
#include "records.h"
#include "stubs.h"

#define PUBLIC __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_RELAXED)

enum { MAX_FRAMES = 128, NONE = -1 };

/* The catalog, which catalog_source.py generates. Its Python classes explain the fields. */

struct kind {
    int bad_release, refusals[8];
    bool counted, lasting, in_context, forgiving, is_int, released_by_address;
};

struct function {
    const char *name, *family;
    unsigned library, effects;
    struct kind *kind;
    char role; /* '+' outputs a resource, '=' makes its input one, '-' releases one, 0 none. */
    int handle, count, stream, kernel, graph, launch_config; /* Which arguments they are, or NONE. */
    bool first_is_output;
    int factor_count;
    struct factor {
        unsigned char position, role;
    } factors[3]; /* The arguments whose product is the size. */
};

struct library {
    const char *name, *file_stems[2], *stream_getter;
    bool keeps_last_error;
    int after_fault, in_progress, async_error; /* Its statuses. The first stands for any sticky error. */
};

/* What a redirected library exports. It holds no pointer, so a process that loads no such library never touches it. */
struct export {
    char symbol[60];
    unsigned char name_length, stack_words;
    signed char report; /* Which argument its library's `report_parameter` is, or NONE. */
    signed char row;    /* In `library_rows`, or NONE if it returns no status. */
};

extern struct kind kinds[];
extern const struct function functions[FUNCTION_COUNT]; /* Sorted by name. */
extern const struct library libraries[LIBRARY_COUNT];
extern const struct export exports[EXPORT_COUNT]; /* Sorted by symbol. */
extern const struct function library_rows[];      /* The first LIBRARY_COUNT are for functions that the table lacks. */
extern const unsigned char channel_bytes[FORMAT_COUNT];

/* hooks.c, once in each stand-in: an entry point for each symbol. */

struct hook {
    char name[64]; /* Without _v2, _ptsz and the like. */
    void *real;
    unsigned saved_words, passed_words; /* Of the caller's stack: those for the shim to read, and those for `real`. */
    const struct function *function;
    bool keeps_last_error, per_thread_stream, resolves, initializes, waits_for_context, waits_for_event;
    const char *symbol; /* Only for a function of a redirected library. So are the next three. */
    bool is_simulated;
    unsigned sent_words; /* Of the caller's stack, to the simulator. */
    int report;
    int stream_word;   /* Which argument its signature shows to be a stream, or NONE. */
    uint64_t rules;    /* A bit for each rule that may fail it. */
    struct site *site; /* That of its calls that need no stack. */
    struct hook *next;
};

enum { UNKNOWN_STACK_WORDS = 128 }; /* For a function that is newer than the table of signatures. */
struct hook *new_library_hook(void); /* Null if there is no stub left. */
void *stub_of(const struct hook *);
const struct hook *library_hook_at(const void *stub);
void set_stack_words(struct hook *, unsigned words);

/* loading.c and libraries.c: leading the functions of cuBLAS and the like to hooks, as each library is loaded. */

struct dl_phdr_info;
void redirect_library(const struct dl_phdr_info *);
PUBLIC void *faultcuda_library_entry(const char *symbol); /* On the simulator, even if no such library is installed. */
PUBLIC void faultcuda_redirect_runtime(const struct dl_phdr_info *) __attribute__((weak)); /* In the runtime's stand-in. */
bool is_in_library(uintptr_t caller);

/* library_calls.c: what only their calls do. None of it may have the lock. */

void report_beside_success(const struct call *, unsigned effect);
void apply_async_error(const struct call *);
void fail_in_group(const struct call *);

/* forward.c: calls the hook's real function with the caller's arguments. */

enum { SMALLEST_PAGE = 4096 };
uint64_t call_real(const struct call *);
extern const char after_real_call[] __attribute__((visibility("hidden"))); /* Where the real function returns to. */
bool is_readable(uintptr_t address);

/* calls.c: what happens to a call. */

struct facts {
    struct site *site; /* Null for a call that no run answers for. */
    uint64_t handle, size, stream, kernel;
    uint64_t charged; /* The rules whose budgets have been charged for it. */
};

PUBLIC void faultcuda_add_hook(struct hook *, const char *symbol, void *real);
PUBLIC uint64_t faultcuda_call(const struct call *);
void enlist_hook(struct hook *);
uint64_t forward(const struct call *);
bool is_request_failed(const struct call *, struct facts *); /* One to a pool. It has no site unless a run needs one. */
void note_left_error(void);
void end_round(void);
extern struct hook *all_hooks;

/* pools.c and torch_allocator.c: requests to a framework's caching allocator. None of it may have the lock. */

bool begin_request(uint64_t size, uintptr_t stack, uintptr_t caller); /* Returns whether the pool is to serve it. */
PUBLIC void faultcuda_end_request(uint64_t address);                  /* 0 if the pool gave nothing. */
bool is_for_a_pool(const struct function *); /* Whether it allocates while this thread is in a request. */
bool is_request_refused(void);

/* conditions.c: what a condition does around a call. None of it may have the lock. */

enum { INTERRUPTS_CAPTURES = 1, HOLDS_STREAMS = 2 };
extern uint64_t conditions; /* A bit for each that is imposed. */
PUBLIC bool faultcuda_hold_streams(bool); /* Returns whether it did so before. */
void before_call(const struct call *);
void after_call(const struct call *, bool is_pythons);

/* holds.c: making a GPU's streams late. These take the lock themselves. */

void reset_holds(void);
void hold_before(const struct call *);
void hold_after(const struct call *);

/* arguments.c: what a call is about. */

struct facts read_facts(const struct call *);
uint64_t read_word(const struct call *, int position); /* Of the integer arguments. It may be beyond the saved ones. */
uint64_t read_handle(const struct kind *, uint64_t address, size_t index);
uint64_t first_handle(const struct call *); /* The first argument, or what was stored in it if it is an output. */

/* callers.c: which binary an address is in. */

void note_runtime(uintptr_t caller);
bool holds_runtime(uintptr_t caller);
bool is_compiler(uintptr_t caller);

/* trace.c: the mapped file and the lock. From here on, functions need the lock unless they say otherwise. */

extern struct trace *trace;
void open_trace(const char *folder);
void lock(void);
bool lock_soon(void);
void unlock(void);
extern bool is_published;
void publish(void); /* Takes the lock itself. */
void publish_crash(void);
void *allocate(size_t);
char *keep_text(const char *);
void *look_up(uint64_t key);
void insert(void *record, uint64_t key);
void withdraw(void *record);
struct event note_event(const struct facts *, uint64_t status);
PUBLIC void faultcuda_begin(uint64_t whole_stacks);
PUBLIC void faultcuda_keep_in(const char *folder); /* These two take the lock themselves. */
void count_test(void);
void pass_on_test_count(void);
extern bool is_test_program;

static inline uint64_t mix(uint64_t key, uint64_t word) {
    key = (key ^ word) * 0x9e3779b97f4a7c15u;
    return key ^ key >> 32;
}

/* sites.c, unwind.c and python.c: where a call comes from. */

struct walk {
    int depth;
    uint64_t key;
    uintptr_t stacks[MAX_FRAMES], addresses[MAX_FRAMES];
};

struct site *site_of(const char *function, uint64_t key, uintptr_t stack, uintptr_t caller);
void reach(struct site *);
const struct walk *unwind(uintptr_t stack, uintptr_t caller);
struct frame *native_frame(uintptr_t address);
bool is_interpreter(uintptr_t function);
uint64_t python_key(uint64_t key);
int python_frames(struct frame *frames[MAX_FRAMES]);
bool python_has_ended(void);
bool call_soon_in_python(int (*)(void *)); /* On its main thread, between two bytecodes. */

/* rules.c: which calls fail. */

extern uint64_t rules_armed; /* How many ever were. */
struct rule *map_rules(size_t *count); /* Those of the file that a command's processes share. */
void inherit_rules(void);
void find_rules_for(struct hook *);
PUBLIC void faultcuda_exiting(void);
const struct rule *due_rule(const struct hook *, struct facts *);
bool has_fired(void);              /* In any of a command's processes, and through either shim. */
const struct rule *any_rule(void); /* Null if none is armed. */
void refund(uint64_t charged, uint64_t armed_then, uint64_t size);
void cap_memory_report(uint64_t *free, uint64_t *total);
void thread_name(char name[64]);
int count_free_slots(void);
uint64_t arm_scope(struct rule *, size_t count); /* A scope is a bit for each of its slots. */
void disarm_scope(uint64_t scope);
uint64_t scope_firings(uint64_t scope);
uint64_t rules_armed_before(uint64_t scope);

/* matcher.c: questions to Python. These do not need the lock. */

struct answer {
    bool is_yes;
    char *text; /* What follows the yes or no, and a zero. Free it. Null if no answer came. */
    size_t size;
};

bool ask_matcher(const struct rule *, const struct site *);
struct answer ask_for_rules(const char *spec, int free_slots);
struct answer ask_about_resource(const struct resource *);

/* ledger.c: what is alive. */

struct resource *find_resource(const struct kind *, uint64_t handle);
struct resource *acquire(struct kind *, const struct facts *, uint64_t context);
void release(struct resource *, struct site *);
struct resource *note_implied_release(const struct kind *, uint64_t handle, struct site *); /* Null if not live. */
void forget(struct resource *);
void forget_context(uint64_t context, struct site *site);
void note_bad_release(struct event, struct site *earlier);

/* captures.c, graphs.c and driver.c: these call the real driver, so they must not have the lock. */

void capture_began(const struct call *, const struct facts *);
uint64_t capture_ended(uint64_t stream);                        /* Returns the graph that it was given, or 0. */
struct resource *capture_failed(uint64_t stream, struct site *); /* Returns that graph's record, or null. */
struct resource *fail_capture(uint64_t stream, struct site *);   /* The same, for one that is still open. */
bool is_captured(uint64_t stream);
bool has_open_capture(void);
void end_open_captures(void);
void invalidate_captures(const struct function *, uint64_t stream, bool capture_error);

void adopt_child_graph(uint64_t node, struct site *);
void set_executable(uint64_t executable, uint64_t graph); /* With no graph, it has been destroyed. */
bool has_memory_nodes(void);
void graph_launched(uint64_t executable, struct site *);

void find_driver(void);
extern uint64_t (*simulate)(const struct call *); /* Answers a library's call. Null on a GPU. */
void store_in_stream(uint64_t address, unsigned value, uint64_t stream);
uint64_t current_context(void);
uint64_t primary_context(int device); /* 0 unless it is active. */
uint64_t current_context_if_primary(void);
bool is_allocation(uint64_t address);
bool is_pinned_memory(uint64_t address);
bool launch_host_function(uint64_t stream, void (*)(void *), uint64_t argument);
const char *kernel_name(uint64_t kernel);
void load_kernel(uint64_t kernel);
bool is_capturing(uint64_t stream);
void invalidate_capture(uint64_t stream);
void discard_capture(uint64_t stream);
size_t graph_nodes(uint64_t graph, uint64_t *nodes, size_t room); /* With no room, only counts them. */
int node_type(uint64_t node);
uint64_t child_graph(uint64_t node); /* This and the next two return 0 for another type of node. */
uint64_t allocated_by_node(uint64_t node, uint64_t *size);
uint64_t freed_by_node(uint64_t node);
void call_in_context(uint64_t context, const struct call *);

/* process.c: start, exit and death. */

PUBLIC void faultcuda_start(void); /* It may be called again. */
void watch_signals(void);
void watch_child_signals(void);
void take_settings(void);
bool has_other_threads(void);

/* suite_programs.c, forks.c and rounds.c: a C++ test program. */

void watch_test_program(void);
int clear_last_errors(void); /* Returns one of them, or 0. */
void serve_forks(int *count, char ***arguments);
int open_in_folder(const char *name, int flags);
int run_rounds(int (*run)(void *), void *session);
bool is_in_round(void);
