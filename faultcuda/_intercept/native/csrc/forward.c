/* Passes a call's arguments on to the real function, whatever its signature. */
#include "shim.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls the function with the call's registers, and with `count` words of `stack`. `count` is even and not 0. */
__attribute__((visibility("hidden"))) uint64_t replay(const struct call *, void *function, const uint64_t *stack, size_t count);

#define RETURN_LABEL ".globl after_real_call; .hidden after_real_call; after_real_call:\n"
#if defined(__x86_64__)
ASSEMBLY_FUNCTION(
    replay,
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
    "push %rdi; push %rdi; mov %rdi, %r10; mov %rsi, %r11\n" /* Twice, to keep the stack aligned. */
    "1: push -8(%rdx,%rcx,8); push -16(%rdx,%rcx,8); sub $2, %rcx; jnz 1b\n"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups 128+16*\\n(%r10), %xmm\\n; .endr\n"
    "mov (%r10), %rdi; mov 8(%r10), %rsi; mov 16(%r10), %rdx; mov 24(%r10), %rcx; mov 32(%r10), %r8; mov 40(%r10), %r9\n"
    "mov 272(%r10), %rax; call *%r11\n" RETURN_LABEL
    "mov -8(%rbp), %rcx; mov %rdx, 280(%rcx); movups %xmm0, 288(%rcx); movups %xmm1, 304(%rcx)\n"
    "leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; ret\n");
#else
ASSEMBLY_FUNCTION(
    replay,
    "stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset 29, -32; .cfi_offset 30, -24\n"
    "mov x29, sp; .cfi_def_cfa_register 29\n"
    "str x0, [x29, 16]; mov x9, x0; mov x16, x1; add x2, x2, x3, lsl 3\n"
    "1: ldp x10, x11, [x2, -16]!; stp x10, x11, [sp, -16]!; subs x3, x3, 2; b.ne 1b\n"
    "ldp q0, q1, [x9, 128]; ldp q2, q3, [x9, 160]; ldp q4, q5, [x9, 192]; ldp q6, q7, [x9, 224]\n"
    "ldp x0, x1, [x9]; ldp x2, x3, [x9, 16]; ldp x4, x5, [x9, 32]; ldp x6, x7, [x9, 48]\n"
    "ldr x8, [x9, 272]; blr x16\n" RETURN_LABEL
    "ldr x9, [x29, 16]; str x1, [x9, 280]; stp q0, q1, [x9, 288]; stp q2, q3, [x9, 320]\n"
    "mov sp, x29; ldp x29, x30, [sp], 32; .cfi_restore 29; .cfi_restore 30; .cfi_def_cfa sp, 0; ret\n");
#endif

/* The kernel reads the set before it rejects the bad operation, so this changes nothing. */
bool is_readable(uintptr_t address) {
    int saved = errno;
    bool readable = syscall(SYS_rt_sigprocmask, ~0, address, NULL, sizeof(uint64_t)) && errno != EFAULT;
    errno = saved;
    return readable;
}

/* A hook's count of words is an upper bound, and a fiber's stack may end before it. */
static __attribute__((noinline)) uint64_t replay_across_pages(const struct call *call) {
    static uintptr_t latest_readable; /* So that a loop asks the kernel once. */
    uintptr_t end = call->stack + 8 * call->hook->passed_words;
    for (uintptr_t page = (call->stack | (SMALLEST_PAGE - 1)) + 1; page < end; page += SMALLEST_PAGE) {
        if (page == LOAD(latest_readable)) continue;
        if (is_readable(page)) STORE(latest_readable, page);
        else end = page;
    }
    return replay(call, call->hook->real, (const uint64_t *)call->stack, (end - call->stack) / 8);
}

uint64_t call_real(const struct call *call) {
    const struct hook *hook = call->hook;
    /* A call that the shim made up has no stack. */
    if (!call->stack) return replay(call, hook->real, call->args + REGISTER_WORDS, MAX_SAVED_WORDS);
    if (call->stack % SMALLEST_PAGE + 8 * hook->passed_words > SMALLEST_PAGE) return replay_across_pages(call);
    return replay(call, hook->real, (const uint64_t *)call->stack, hook->passed_words);
}
