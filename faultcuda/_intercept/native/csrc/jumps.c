/* Reading a loaded binary, and writing over its code and its tables. */
#include "jumps.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both kinds of jump leave the stack as it is, and touch only a register that no call passes anything in. */
#if defined(__x86_64__)
enum { FAR_JUMP = 13, NEAR_JUMP = 5 };

static void write_far_jump(char *at, const void *target) { /* movabs $target, %r11; jmp *%r11 */
    memcpy(at, "\x49\xbb", 2), memcpy(at + 2, &target, 8), memcpy(at + 10, "\x41\xff\xe3", 3);
}

static void write_near_jump(char *at, const char *target) { *at = '\xe9', memcpy(at + 1, &(int32_t){target - at - NEAR_JUMP}, 4); }
#else
enum { FAR_JUMP = 16, NEAR_JUMP = 4 };

static void write_far_jump(char *at, const void *target) { /* ldr x16, . + 8; br x16; .quad target */
    memcpy(at, (uint32_t[]){0x58000050, 0xd61f0200}, 8), memcpy(at + 8, &target, 8);
}

static void write_near_jump(char *at, const char *target) { memcpy(at, &(uint32_t){0x14000000 | ((target - at) / 4 & 0x3ffffff)}, 4); }
#endif

const ElfW(Phdr) *segment_at(const struct dl_phdr_info *binary, const void *address) {
    for (const ElfW(Phdr) *each = binary->dlpi_phdr; each < binary->dlpi_phdr + binary->dlpi_phnum; each++)
        if (each->p_type == PT_LOAD && (uintptr_t)address - binary->dlpi_addr - each->p_vaddr < each->p_memsz) return each;
    return NULL;
}

uintptr_t dynamic_entry(const struct dl_phdr_info *binary, ElfW(Sxword) tag) {
    for (const ElfW(Phdr) *each = binary->dlpi_phdr; each < binary->dlpi_phdr + binary->dlpi_phnum; each++)
        for (const ElfW(Dyn) *entry = (void *)(binary->dlpi_addr + each->p_vaddr); each->p_type == PT_DYNAMIC && entry->d_tag; entry++)
            if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

void *dynamic_table(const struct dl_phdr_info *binary, ElfW(Sxword) tag) {
    char *table = (char *)dynamic_entry(binary, tag);
    if (table && !segment_at(binary, table)) table += binary->dlpi_addr; /* The loader leaves a read-only entry as it is. */
    return table && segment_at(binary, table) ? table : NULL;
}

struct search {
    const void *address;
    size_t skipped;
    struct dl_phdr_info found;
};

static int is_sought(struct dl_phdr_info *binary, size_t size, void *state) {
    (void)size;
    struct search *search = state;
    if (search->address ? !segment_at(binary, search->address) : search->skipped--) return 0;
    return search->found = *binary, 1;
}

bool find_binary(const void *address, size_t index, struct dl_phdr_info *found) {
    struct search search = {address, index, {0}};
    return dl_iterate_phdr(is_sought, &search) && (*found = search.found, true);
}

/* The loader makes whole pages of this part read-only once it has bound them. */
static bool is_sealed(const struct dl_phdr_info *binary, const char *address) {
    const uintptr_t pages = -(uintptr_t)getpagesize();
    for (const ElfW(Phdr) *each = binary->dlpi_phdr; each < binary->dlpi_phdr + binary->dlpi_phnum; each++) {
        uintptr_t start = binary->dlpi_addr + each->p_vaddr, end = (start + each->p_memsz) & pages;
        if (each->p_type == PT_GNU_RELRO) return (uintptr_t)address >= (start & pages) && (uintptr_t)address < end;
    }
    return false;
}

bool set_writable(const struct dl_phdr_info *binary, const char *start, const char *end, bool writable) {
    const ElfW(Phdr) *segment = segment_at(binary, start);
    if (!segment || segment != segment_at(binary, end - 1)) return false;
    writable |= segment->p_flags & PF_W && !is_sealed(binary, start);
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | (writable ? PROT_WRITE : 0);
    char *page = (char *)((uintptr_t)start & -(uintptr_t)getpagesize());
    return !mprotect(page, end - page, protection);
}

void write_jumps(const struct dl_phdr_info *binary, const struct jump *jumps, size_t count) {
    const struct jump *longest = jumps;
    char *start = jumps->function, *end = start;
    size_t short_ones = 0;
    for (const struct jump *each = jumps; each < jumps + count; each++) {
        if (each->size < NEAR_JUMP) return;
        if (each->size > longest->size) longest = each;
        if (each->function < start) start = each->function;
        if (each->function + each->size > end) end = each->function + each->size;
        short_ones += each->size < FAR_JUMP;
    }
    if (longest->size < (1 + short_ones) * FAR_JUMP || !set_writable(binary, start, end, true)) return;

    /* A function that is too short for a far jump goes by way of the longest one, whose body is now unused. */
    char *spare = longest->function + FAR_JUMP;
    for (const struct jump *each = jumps; each < jumps + count; each++) {
        if (each->size >= FAR_JUMP) write_far_jump(each->function, each->target);
        else write_near_jump(each->function, spare), write_far_jump(spare, each->target), spare += FAR_JUMP;
    }
    __builtin___clear_cache(start, end);
    set_writable(binary, start, end, false);
}

void overwrite(void *place, const void *bytes, size_t size) {
    struct dl_phdr_info binary;
    char *start = place, *end = start + size;
    if (!find_binary(place, 0, &binary) || !set_writable(&binary, start, end, true)) return;
    memcpy(place, bytes, size);
    __builtin___clear_cache(start, end);
    set_writable(&binary, start, end, false);
}

void withdraw_symbol(void *function) {
    Dl_info unused;
    ElfW(Sym) *symbol = NULL;
    if (dladdr1(function, &unused, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        overwrite(&symbol->st_value, &(ElfW(Addr)){0}, sizeof symbol->st_value);
}

static bool holds_function(const ElfW(Rela) *relocation) {
    const unsigned type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
}

static void rebind_table(const struct dl_phdr_info *binary, const ElfW(Rela) *table, size_t count, struct rebinding how) {
    const ElfW(Sym) *symbols = dynamic_table(binary, DT_SYMTAB);
    const char *names = dynamic_table(binary, DT_STRTAB);
    for (const ElfW(Rela) *each = table; each < table + count; each++) {
        void **slot = (void **)(binary->dlpi_addr + each->r_offset);
        if (!holds_function(each) || (uintptr_t)slot % sizeof *slot || (uintptr_t)*slot - how.start >= how.size) continue;
        void *other = how.replacement(names + symbols[ELF64_R_SYM(each->r_info)].st_name, *slot, how.state);
        if (!other || !set_writable(binary, (char *)slot, (char *)(slot + 1), true)) continue;
        __atomic_store_n(slot, other, __ATOMIC_RELEASE); /* Other threads may be calling through it. */
        set_writable(binary, (char *)slot, (char *)(slot + 1), false);
    }
}

void rebind(const struct dl_phdr_info *binary, struct rebinding how) {
    const ElfW(Rela) *data = dynamic_table(binary, DT_RELA), *calls = dynamic_table(binary, DT_JMPREL);
    const size_t relative = dynamic_entry(binary, DT_RELACOUNT); /* These come first, and have no symbol. */
    if (data) rebind_table(binary, data + relative, dynamic_entry(binary, DT_RELASZ) / sizeof *data - relative, how);
    if (calls) rebind_table(binary, calls, dynamic_entry(binary, DT_PLTRELSZ) / sizeof *calls, how);
}
