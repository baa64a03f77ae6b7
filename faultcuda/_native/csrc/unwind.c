/* The native stack, up to Python's interpreter if that is running.
 *
 * The compiler's unwinder takes microseconds. But a function that is at the same address with the same stack pointer
 * has its return address in the same place as before, so each step is remembered and later costs one load.
 */
#include "shim.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <unwind.h>

struct step {
    uintptr_t stack, address;
    uintptr_t outer_stack; /* 0 at the outermost frame. */
};

struct walk {
    uintptr_t innermost_stack, stacks[MAX_FRAMES], *addresses;
    int depth;
};

static struct step steps[1 << 13];

static struct step *step_at(uintptr_t stack, uintptr_t address) { return &steps[(stack / 16 ^ address) % LENGTH(steps)]; }

/* Where x86-64 keeps it. Elsewhere this never agrees with the unwinder, so nothing is remembered. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t return_address(uintptr_t stack) {
    return ((uintptr_t *)stack)[-1];
}

static int retrace(uintptr_t stack, uintptr_t address, uintptr_t *addresses) {
    for (int depth = 0; depth < MAX_FRAMES;) {
        struct step *step = step_at(stack, address);
        if (step->stack != stack || step->address != address) return 0;
        addresses[depth++] = address;
        if (!(stack = step->outer_stack)) return depth;
        address = return_address(stack);
    }
    return MAX_FRAMES;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *state) {
    struct walk *walk = state;
    uintptr_t stack = _Unwind_GetCFA(frame), address = _Unwind_GetIP(frame);
    if (!walk->depth && stack < walk->innermost_stack) return _URC_NO_REASON;
    if (!address) return _URC_END_OF_STACK;
    walk->stacks[walk->depth] = stack;
    walk->addresses[walk->depth++] = address;
    return walk->depth == MAX_FRAMES || is_interpreter(_Unwind_GetRegionStart(frame)) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void remember(const struct walk *walk) {
    for (int i = 0; i < walk->depth && i < MAX_FRAMES - 1; i++) {
        uintptr_t outer = i + 1 < walk->depth ? walk->stacks[i + 1] : 0;
        if (!outer || return_address(outer) == walk->addresses[i + 1])
            *step_at(walk->stacks[i], walk->addresses[i]) = (struct step){walk->stacks[i], walk->addresses[i], outer};
    }
}

int unwind(uintptr_t stack, uintptr_t caller, uintptr_t addresses[MAX_FRAMES]) {
    int depth = retrace(stack, caller, addresses);
    if (depth) return depth;
    struct walk walk = {.innermost_stack = stack, .addresses = addresses};
    _Unwind_Backtrace(visit, &walk);
    remember(&walk);
    return walk.depth;
}

/* On entry the frame's place is an address in this process. It becomes one in the binary's file. */
static int locate(struct dl_phdr_info *binary, size_t size, void *state) {
    (void)size;
    struct frame *frame = state;
    for (int i = 0; i < binary->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || frame->place - binary->dlpi_addr - segment->p_vaddr >= segment->p_memsz) continue;
        char path[PATH_MAX] = "";
        const char *name = *binary->dlpi_name ? binary->dlpi_name : "/proc/self/exe";
        frame->path = keep_text(realpath(name, path) ?: name);
        frame->place -= binary->dlpi_addr;
        return 1;
    }
    return 0;
}

struct frame *native_frame(uintptr_t address) {
    uint64_t key = mix(address, 'N');
    struct frame *frame = look_up(key);
    if (frame || !(frame = allocate(sizeof *frame))) return frame;
    frame->place = address - 1; /* Within the call, and not after it. */
    dl_iterate_phdr(locate, frame);
    insert(frame, key);
    return frame;
}
