/* Entry points that fit any function. */
#pragma once
#include <stdint.h>

/* No CUDA function takes more than 16 words and 2 floats, and surplus arguments do no harm. */
#define PARAMETERS                                                                                                     \
    uint64_t a0, uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7,            \
        uint64_t a8, uint64_t a9, uint64_t a10, uint64_t a11, uint64_t a12, uint64_t a13, uint64_t a14, uint64_t a15,  \
        double f0, double f1

/* Every stub is the same code: it passes its own address to `enter` as a third float, and touches nothing else. */
#if defined(__x86_64__)
#define STUB "1: endbr64; lea 1b(%rip), %r11; movq %r11, %xmm2; jmp enter; .balign 32\n"
#elif defined(__aarch64__)
#define STUB "1: hint 34; adr x16, 1b; fmov d2, x16; b enter; .balign 32\n"
#else
#error "CUDA runs on x86-64 and AArch64 only"
#endif
#define STUB_SIZE 32
#define TEXT(number) #number
#define REPEAT(count, code) ".rept " TEXT(count) "\n" code ".endr\n"
#define EXPORTED_STUB(name) ".globl " #name "; .type " #name ", %function; .size " #name ", 32; " #name ":\n" STUB
