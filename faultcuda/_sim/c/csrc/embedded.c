/* Calling a simulator that runs in this process's Python. */
#include "bridge.h"

enum { GIL_WAS_HELD = 0 }; /* PyGILState_LOCKED */

/* Filled in by embedded.py. */
static struct interpreter {
    uint64_t (*answer)(const struct request *);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void (*PyErr_Fetch)(void **, void **, void **);
    void (*PyErr_Restore)(void *, void *, void *);
    int (*Py_AtExit)(void (*)(void));
} python;
static bool ended;

static void end(void) { STORE(ended, true); }

/* A process that has begun with the server's simulator keeps it. */
PUBLIC void faultcuda_embed(const struct interpreter *given) {
    if (is_connected()) return;
    python = *given;
    python.Py_AtExit(end);
}

bool is_embedded(void) { return python.answer; }

uint64_t ask_python(struct request *request) {
    if (LOAD(ended) && request->library_call) return 0; /* A destructor's, for a handle that went with the simulator. */
    if (LOAD(ended)) return strncmp(request->symbol, "cudaGetError", 12) ? UNLOADING : (uintptr_t) "driver shutting down";
    /* A destructor may call CUDA while an exception is on its way up. */
    void *type, *value, *traceback;
    int state = python.PyGILState_Ensure();
    request->holds_gil = state == GIL_WAS_HELD;
    python.PyErr_Fetch(&type, &value, &traceback);
    uint64_t result = python.answer(request);
    python.PyErr_Restore(type, value, traceback);
    python.PyGILState_Release(state);
    return result;
}
