/* The native stack, up to Python's interpreter if that is running.
 *
 * The compiler's unwinder takes microseconds. But a function that is at the same address with the same stack pointer
 * has its return address in the same place as before, so each step is remembered and later costs one load.
 * So are the latest whole walks, whose loads need not wait for each other.
 */
#include "jumps.h"
#include "shim.h"

#include <limits.h>
#include <stdlib.h>
#include <unwind.h>

struct step {
    uintptr_t stack, address;
    uintptr_t outer_stack; /* 0 at the outermost frame. */
};

static struct step steps[1 << 13];
static struct walk walks[1 << 8];

static struct step *step_at(uintptr_t stack, uintptr_t address) { return &steps[(stack / 16 ^ address) % LENGTH(steps)]; }

/* Where x86-64 keeps it. Elsewhere this never agrees with the unwinder, so nothing is remembered. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t return_address(uintptr_t stack) {
    return ((uintptr_t *)stack)[-1];
}

static bool is_current(const struct walk *walk, uintptr_t stack, uintptr_t caller) {
    if (walk->stacks[0] != stack || walk->addresses[0] != caller) return false;
#pragma GCC unroll 4
    for (int i = 1; i < walk->depth; i++)
        if (return_address(walk->stacks[i]) != walk->addresses[i]) return false;
    return true;
}

static bool retrace(struct walk *walk, uintptr_t stack, uintptr_t address) {
    for (walk->depth = 0; walk->depth < MAX_FRAMES; address = return_address(stack)) {
        struct step *step = step_at(stack, address);
        if (step->stack != stack || step->address != address) return false;
        walk->stacks[walk->depth] = stack;
        walk->addresses[walk->depth++] = address;
        if (!(stack = step->outer_stack)) break;
    }
    return true;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *state) {
    struct walk *walk = state;
    uintptr_t stack = _Unwind_GetCFA(frame), address = _Unwind_GetIP(frame);
    if (!walk->depth && stack < walk->stacks[0]) return _URC_NO_REASON;
    if (!address) return _URC_END_OF_STACK;
    walk->stacks[walk->depth] = stack;
    walk->addresses[walk->depth++] = address;
    return walk->depth == MAX_FRAMES || is_interpreter(_Unwind_GetRegionStart(frame)) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void walk_anew(struct walk *walk, uintptr_t stack) {
    walk->depth = 0;
    walk->stacks[0] = stack;
    _Unwind_Backtrace(visit, walk);
    for (int i = 0; i < walk->depth && i < MAX_FRAMES - 1; i++) {
        uintptr_t outer = i + 1 < walk->depth ? walk->stacks[i + 1] : 0;
        if (!outer || return_address(outer) == walk->addresses[i + 1])
            *step_at(walk->stacks[i], walk->addresses[i]) = (struct step){walk->stacks[i], walk->addresses[i], outer};
    }
}

const struct walk *unwind(uintptr_t stack, uintptr_t caller) {
    struct walk *walk = &walks[mix(stack, caller) % LENGTH(walks)];
    if (is_current(walk, stack, caller)) return walk;
    if (!retrace(walk, stack, caller)) walk_anew(walk, stack);
    walk->key = 0;
    for (int i = 0; i < walk->depth; i++) walk->key = mix(walk->key, walk->addresses[i]);
    return walk;
}

/* On entry the frame's place is an address in this process. It becomes one in the binary's file. */
static void locate(struct frame *frame) {
    struct dl_phdr_info binary;
    if (!frame->place || !find_binary((void *)(uintptr_t)frame->place, 0, &binary)) return;
    char path[PATH_MAX] = "";
    const char *name = *binary.dlpi_name ? binary.dlpi_name : "/proc/self/exe";
    frame->path = keep_text(realpath(name, path) ?: name);
    frame->place -= binary.dlpi_addr;
}

struct frame *native_frame(uintptr_t address) {
    uint64_t key = mix(address, 'N');
    struct frame *frame = look_up(key);
    if (frame || !(frame = allocate(sizeof *frame))) return frame;
    frame->place = address - 1; /* Within the call, and not after it. */
    locate(frame);
    insert(frame, key);
    return frame;
}
