/* PyTorch refuses CUDA and autograd in a forked child. The simulator survives a trial's fork, so it is not told of those. */
#include "jumps.h"
#include "shim.h"

#include <string.h>

typedef void handler(void);
int __register_atfork(handler *before, handler *in_parent, handler *in_child, void *binary);

static handler *hidden[32];
static size_t hidden_count;
static _Thread_local bool is_own_fork;

PUBLIC void faultcuda_announce_fork(bool is_own) { is_own_fork = is_own; }

static void tell_unless_own(void) {
    for (size_t i = 0; !is_own_fork && i < LENGTH(hidden); i++)
        if (hidden[i]) hidden[i]();
    is_own_fork = false;
}

static int register_hidden(handler *before, handler *in_parent, handler *in_child, void *binary) {
    size_t index = before || in_parent ? LENGTH(hidden) : ADD(hidden_count, 1) - 1;
    if (index >= LENGTH(hidden)) return __register_atfork(before, in_parent, in_child, binary);
    hidden[index] = in_child;
    return index ? 0 : __register_atfork(NULL, NULL, tell_unless_own, NULL);
}

static void *hiding(const char *symbol, void *bound, void *state) {
    return (void)bound, (void)state, strcmp(symbol, "__register_atfork") ? NULL : register_hidden;
}

static int rebind_registration(struct dl_phdr_info *binary, size_t size, void *prefix) {
    (void)size;
    if (!strncmp(basename(binary->dlpi_name), prefix, strlen(prefix))) rebind(binary, (struct rebinding){0, UINTPTR_MAX, hiding, NULL});
    return 0;
}

/* For the handlers that the loaded binaries whose names start so will register from now on. */
PUBLIC void faultcuda_hide_own_forks_from(char *prefix) { dl_iterate_phdr(rebind_registration, prefix); }
