/* A stand-in's entry points. symbols.h, which is generated, lists the SYMBOLS. */
#include "jumps.h"
#include "shim.h"
#include "symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define FOUND_STUBS 2048 /* For what cuGetProcAddress returns. After them come LIBRARY_STUBS. */
#define SPARE_STUBS (FOUND_STUBS + LIBRARY_STUBS)
#define NAME(name) #name,

DEFINE_STUBS(SYMBOLS, SPARE_STUBS);
static const char *const symbols[] = {SYMBOLS(NAME)};
static struct hook hooks[LENGTH(symbols) + SPARE_STUBS];
static size_t hook_count = LENGTH(symbols);
enum { FIRST_LIBRARY_HOOK = LENGTH(symbols) + FOUND_STUBS };

static const struct signature {
    const char *name;
    unsigned stack_words;
    int stream_word;
} signatures[] = {
#include "stack_words.h" /* Generated, and sorted by name. */
};

static int by_name(const void *name, const void *row) { return strcmp(name, ((const struct signature *)row)->name); }

/* Another revision of a function may take a few more than the table's. Surplus words do no harm. */
void set_stack_words(struct hook *hook, unsigned words) { hook->passed_words = roundup(MAX(words + 1, 4), 2); }

struct hook *new_library_hook(void) {
    static size_t used;
    size_t index = FIRST_LIBRARY_HOOK + ADD(used, 1) - 1;
    return index < LENGTH(hooks) ? &hooks[index] : NULL;
}

void *stub_of(const struct hook *hook) { return stubs[hook - hooks]; }

const struct hook *library_hook_at(const void *stub) {
    size_t index = ((uintptr_t)stub - (uintptr_t)stubs) / STUB_SIZE;
    return index >= FIRST_LIBRARY_HOOK && index < LENGTH(hooks) ? &hooks[index] : NULL;
}

static void add_hook(struct hook *hook, const char *symbol, void *real) {
    faultcuda_add_hook(hook, symbol, real);
    const struct signature *known = bsearch(hook->name, signatures, LENGTH(signatures), sizeof *signatures, by_name);
    unsigned words = known ? known->stack_words : UNKNOWN_STACK_WORDS;
    hook->saved_words = known ? MIN(words, MAX_SAVED_WORDS) : 0;
    hook->stream_word = known ? known->stream_word : NONE;
    set_stack_words(hook, words);
}

/* The stub that stands for a function that cuGetProcAddress found. */
static void *stub_for(const char *symbol, void *real, bool per_thread_stream) {
    static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
    if ((uintptr_t)real - (uintptr_t)stubs < LENGTH(hooks) * STUB_SIZE) return real;
    pthread_mutex_lock(&adding);
    size_t i = 0;
    while (i < hook_count && (hooks[i].real != real || strncmp(hooks[i].name, symbol, strlen(hooks[i].name)))) i++;
    if (i == hook_count && i < FIRST_LIBRARY_HOOK) {
        hooks[i].per_thread_stream = per_thread_stream;
        add_hook(&hooks[hook_count++], symbol, real);
    }
    pthread_mutex_unlock(&adding);
    return i < FIRST_LIBRARY_HOOK ? stubs[i] : real;
}

__attribute__((used)) uint64_t enter(struct call *call, uintptr_t stub) {
    enum { PER_THREAD_DEFAULT_STREAM = 2 };
    call->hook = &hooks[(stub - (uintptr_t)stubs) / STUB_SIZE];
    save_stack_words(call, call->hook->saved_words);
    if (!call->hook->resolves) return faultcuda_call(call);
    uint64_t status = faultcuda_call(call);
    void **found = (void **)call->args[1];
    if ((int)status == 0 && *found)
        *found = stub_for((const char *)call->args[0], *found, call->args[3] & PER_THREAD_DEFAULT_STREAM);
    return status;
}

__attribute__((constructor)) static void connect_hooks(void) {
    faultcuda_start();
    void *behind = dlopen(DRIVER_LINK, RTLD_LAZY);
    for (size_t i = 0; i < LENGTH(symbols); i++) {
        add_hook(&hooks[i], symbols[i], behind ? dlsym(behind, symbols[i]) : NULL);
        if (!hooks[i].real) withdraw_symbol(stubs[i]); /* Programs probe for new functions with dlsym. */
    }
    /* A link beside this library has this name too. Once it has been opened, the loader knows the name as ours. */
    dlopen(UNVERSIONED_NAME, RTLD_LAZY | RTLD_NOLOAD);
    dlerror();
}
