#pragma once
#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>

struct jump {
    char *function;
    size_t size;
    const void *target;
};

const ElfW(Phdr) *segment_at(const struct dl_phdr_info *, const void *address);

uintptr_t dynamic_entry(const struct dl_phdr_info *, ElfW(Sxword) tag); /* 0 if it has none. */
void *dynamic_table(const struct dl_phdr_info *, ElfW(Sxword) tag);     /* For an entry that is an address. */

/* The binary that holds an address or, with none, the one at this index. The program is the first. */
bool find_binary(const void *address, size_t index, struct dl_phdr_info *found);

/* Open the pages of a range to writes, or give them their segment's protection again. */
bool set_writable(const struct dl_phdr_info *, const char *start, const char *end, bool writable);

/* Make each function jump to its target: all of them, or else none. No thread may be running them. */
void write_jumps(const struct dl_phdr_info *, const struct jump *, size_t count);

/* Write over code or a table of a loaded binary. */
void overwrite(void *place, const void *bytes, size_t size);

/* Make later look-ups pass over a function's symbol. */
void withdraw_symbol(void *function);

/* Which of a binary's bound addresses to change: those in a range, if `replacement` returns another for them. */
struct rebinding {
    uintptr_t start, size;
    void *(*replacement)(const char *symbol, void *bound, void *state);
    void *state;
};

void rebind(const struct dl_phdr_info *, struct rebinding);
