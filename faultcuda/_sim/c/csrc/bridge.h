/* The bridge stands behind both stand-ins, where a GPU has its driver, and carries each call to the simulator.
 *
 * wire.py has the same structs.
 */
#pragma once
#include "shim.h"

enum { NOT_INITIALIZED = 3, UNLOADING = 4, NOT_STARTED = -1, MAX_DEPTH = 48 };

/* What nvcc's code says at start-up. The simulator reads the list when it has grown. */
struct registration {
    enum { BINARY, KERNEL, VARIABLE, MANAGED_VARIABLE } kind;
    const void *binary, *address, *name;
};

/* The arguments of a call to cuBLAS or the like, which can be many, and floats too. */
struct library_call {
    uint64_t library, words[40], floats[8];
};

struct request {
    char symbol[64];
    uint64_t args[16];
    uint64_t thread;
    int64_t refusal;    /* The status of any call that needs the driver, or 0. */
    const char *caller; /* The binary that calls, where that matters. */
    const struct registration *registrations;
    uint64_t registered;
    void **frames; /* The return addresses, while the simulator wants them. */
    uint64_t depth, holds_gil;
    const struct library_call *library_call;
};

/* bridge.c */
extern __thread uint64_t thread_number;
PUBLIC uint64_t faultcuda_send(const char *symbol, const uint64_t args[16]); /* A call of the runtime's. */
PUBLIC uint64_t faultcuda_simulate(const struct call *);                   /* A call of a library's. */
PUBLIC void faultcuda_register(struct registration);
PUBLIC void faultcuda_send_stacks(bool);

/* guards.c: finding the line that touches pinned memory. */
PUBLIC void faultcuda_guard(uintptr_t address, size_t size, uint64_t protection);

/* remote.c: the simulator in another process. */
uint64_t ask_server(const struct request *);
bool is_connected(void);

/* embedded.c: the simulator in this process's Python. */
bool is_embedded(void);
uint64_t ask_python(struct request *);
