/* An entry point for each symbol, and what only the calling process can know: its threads, its forks and its exit. */
#include "bridge.h"
#include "symbols.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define SPARE_STUBS 1024 /* For what cuGetProcAddress finds. */
#define QUOTED(name) #name,

DEFINE_STUBS(SYMBOLS, SPARE_STUBS);
static const char *names[LENGTH(((const char *[]){SYMBOLS(QUOTED)})) + SPARE_STUBS] = {SYMBOLS(QUOTED)};
static const bool is_runtime[LENGTH(names)] = {IS_RUNTIME};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct registration registrations[1 << 20];
static uint64_t registered;
static int driver_refusal, runtime_refusal = NOT_STARTED;
static bool initialized, starting, sends_stacks;
__thread uint64_t thread_number;

static void lock_bridge(void) { pthread_mutex_lock(&mutex); }
static void unlock_bridge(void) { pthread_mutex_unlock(&mutex); }

void faultcuda_register(struct registration new) {
    lock_bridge();
    if (registered < LENGTH(registrations)) registrations[registered] = new, STORE(registered, registered + 1);
    unlock_bridge();
}

void faultcuda_send_stacks(bool on) { STORE(sends_stacks, on); }

static void *stub_named(const char *symbol) {
    lock_bridge();
    size_t i = 0;
    while (i < LENGTH(names) && names[i] && strcmp(names[i], symbol)) i++;
    if (i < LENGTH(names)) names[i] = symbol;
    unlock_bridge();
    return i < LENGTH(names) ? stubs[i] : NULL;
}

/* The nearest binary on the stack that is none of ours, or "" for the program itself. */
static const char *calling_binary(void) {
    void *frames[24];
    Dl_info bridge, unused;
    struct link_map *binary;
    dladdr(stubs, &bridge);
    size_t folder = basename(bridge.dli_fname) - bridge.dli_fname; /* The links to ours lie side by side. */
    for (int i = 0, depth = backtrace(frames, LENGTH(frames)); i < depth; i++) {
        if (!dladdr1(frames[i], &unused, (void **)&binary, RTLD_DL_LINKMAP)) continue;
        if (strncmp(binary->l_name, bridge.dli_fname, folder)) return binary->l_name;
    }
    return "";
}

static void unload(void) { STORE(driver_refusal, UNLOADING); }

/* The runtime's first call initializes the driver, through the shim, and no later one tries again.
 * Other threads keep asking meanwhile. If they blocked, they might hold the GIL that this one needs. */
static void start_runtime(void) {
    if (__atomic_exchange_n(&starting, true, __ATOMIC_ACQ_REL)) return (void)usleep(1000);
    int (*init)(unsigned) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuInit");
    STORE(runtime_refusal, init(0));
}

static uint64_t send_call(const char *symbol, const uint64_t args[16], bool runtime, const struct library_call *of_library) {
    static uint64_t threads;
    struct request request = {.thread = thread_number = thread_number ?: ADD(threads, 1), .library_call = of_library};
    bool initializes = !strcmp(symbol, "cuInit");
    strncpy(request.symbol, symbol, sizeof request.symbol - 1);
    memcpy(request.args, args, sizeof request.args);
    if (!strcmp(symbol, "cuInit") || !strcmp(symbol, "cuGetExportTable") || !strcmp(symbol, "cudaGetDeviceCount"))
        request.caller = calling_binary();
    request.registrations = registrations, request.registered = LOAD(registered);
    void *frames[MAX_DEPTH];
    if (LOAD(sends_stacks)) request.frames = frames, request.depth = backtrace(frames, MAX_DEPTH);

    uint64_t result;
    for (;; start_runtime()) {
        request.refusal = LOAD(driver_refusal) ?: runtime ? LOAD(runtime_refusal) : 0;
        result = is_embedded() ? ask_python(&request) : ask_server(&request);
        if (result != (uint64_t)NOT_STARTED) break;
    }
    /* What was constructed before this is destroyed after the driver has gone. */
    if (initializes && !result && !__atomic_exchange_n(&initialized, true, __ATOMIC_ACQ_REL)) atexit(unload);
    const char **found = (const char **)args[1];
    if (!result && !strncmp(symbol, "cuGetProcAddress", 16) && *found) *found = stub_named(*found);
    return result;
}

uint64_t faultcuda_send(const char *symbol, const uint64_t args[16]) { return send_call(symbol, args, true, NULL); }

uint64_t faultcuda_simulate(const struct call *call) {
    struct library_call sent = {call->hook->function->library};
    memcpy(sent.words, call->args, 8 * REGISTER_WORDS);
    for (size_t i = 0; call->stack && i < call->hook->sent_words && REGISTER_WORDS + i < LENGTH(sent.words); i++)
        sent.words[REGISTER_WORDS + i] = ((const uint64_t *)call->stack)[i];
    for (size_t i = 0; i < LENGTH(sent.floats); i++) memcpy(&sent.floats[i], &call->floats[i], 8);
    return send_call(call->hook->symbol, call->args, true, &sent);
}

/* No function of CUDA's own that the simulator models takes a float, or more words than these. */
__attribute__((used)) uint64_t enter(struct call *call, uintptr_t stub) {
    save_stack_words(call, MAX_SAVED_WORDS);
    size_t index = (stub - (uintptr_t)stubs) / STUB_SIZE;
    return send_call(names[index], call->args, is_runtime[index], NULL);
}

/* A simulator in this process has its own rule for the forks that Python makes, since trials are such forks. */
PUBLIC void faultcuda_forked_by_python(void) {
    if (is_embedded() && driver_refusal == NOT_INITIALIZED) driver_refusal = 0;
}

/* CUDA does not survive a fork. */
static void after_fork(void) {
    if (initialized) driver_refusal = NOT_INITIALIZED;
    starting = runtime_refusal != NOT_STARTED;
    unlock_bridge();
}

__attribute__((constructor)) static void start(void) {
    sends_stacks = getenv("FAULTCUDA_CONDITIONS");
    pthread_atfork(lock_bridge, unlock_bridge, after_fork);
}
