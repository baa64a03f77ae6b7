/* Standing in front of cuBLAS and the like. A library's symbols are made to name stubs, so that any later look-up finds
 * those, however it is made. Then the addresses that the loader has already bound are replaced too. */
#include "jumps.h"
#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The code of each library, and the one place in the shim that a library's tail call returns to. */
static struct code {
    uintptr_t start, size;
} library_code[64];
static size_t library_code_count;
static uintptr_t lowest_code = UINTPTR_MAX, highest_code;
static pthread_mutex_t redirecting = PTHREAD_MUTEX_INITIALIZER;

bool is_in_library(uintptr_t caller) {
    if (caller < LOAD(lowest_code) || caller >= LOAD(highest_code)) return false;
    for (size_t i = 0, count = LOAD(library_code_count); i < count; i++)
        if (caller - library_code[i].start < library_code[i].size) return true;
    return false;
}

static struct code code_in(const struct dl_phdr_info *binary) {
    struct code code = {0};
    for (const ElfW(Phdr) *each = binary->dlpi_phdr; each < binary->dlpi_phdr + binary->dlpi_phnum; each++) {
        if (each->p_type != PT_LOAD || !(each->p_flags & PF_X)) continue;
        code.start = code.start ?: binary->dlpi_addr + each->p_vaddr;
        code.size = binary->dlpi_addr + each->p_vaddr + each->p_memsz - code.start;
    }
    return code;
}

/* Returns whether it is new. */
static bool note_code(struct code code) {
    if (is_in_library(code.start) || library_code_count == LENGTH(library_code)) return false;
    library_code[library_code_count] = code;
    STORE(library_code_count, library_code_count + 1);
    if (code.start < lowest_code) STORE(lowest_code, code.start);
    if (code.start + code.size > highest_code) STORE(highest_code, code.start + code.size);
    return true;
}

/* Hooks. */

static int compare_symbols(const void *symbol, const void *row) { return strcmp(symbol, ((const struct export *)row)->symbol); }

/* Null for a function that is left alone. One that the table lacks must not run on the simulator's handles. */
static struct hook *hook_for(const char *symbol, void *real, int library) {
    const struct export *known = bsearch(symbol, exports, LENGTH(exports), sizeof *exports, compare_symbols);
    if (known ? known->row == NONE : !simulate || library == NONE) return NULL;
    const struct function *function = &library_rows[known ? known->row : library];
    struct hook *hook = known || !(function->effects & NEEDS_NO_DEVICE) ? new_library_hook() : NULL;
    if (!hook) return NULL;
    *hook = (struct hook){.real = real, .function = function, .symbol = known ? known->symbol : symbol};
    memcpy(hook->name, symbol, known ? known->name_length : strnlen(symbol, sizeof hook->name - 1));
    hook->is_simulated = simulate && !(real && function->effects & NEEDS_NO_DEVICE);
    hook->stream_word = NONE;
    hook->report = known ? known->report : NONE;
    hook->sent_words = known ? known->stack_words : 0;
    set_stack_words(hook, known ? known->stack_words : UNKNOWN_STACK_WORDS);
    enlist_hook(hook);
    return hook;
}

void *faultcuda_library_entry(const char *symbol) {
    struct hook *hook = LOAD(all_hooks);
    while (hook && !(hook->symbol && !strcmp(hook->symbol, symbol))) hook = hook->next;
    if (!hook && simulate) hook = hook_for(symbol, NULL, NONE);
    return hook ? stub_of(hook) : NULL;
}

/* Programs find a library's folder from the address of one of its functions. */
PUBLIC int dladdr(const void *address, Dl_info *found) {
    const struct hook *hook = library_hook_at(address);
    void *unused;
    if (!hook || !hook->real) return dladdr1(address, found, &unused, 0);
    int is_found = dladdr1(hook->real, found, &unused, 0);
    found->dli_sname = hook->symbol;
    found->dli_saddr = stub_of(hook);
    return is_found;
}

/* The library's own symbols. */

static int library_named(const char *file_name) {
    for (int index = 0; index < LIBRARY_COUNT; index++) {
        for (size_t i = 0; i < LENGTH(libraries->file_stems) && libraries[index].file_stems[i]; i++) {
            size_t length = strlen(libraries[index].file_stems[i]);
            if (!strncmp(file_name, libraries[index].file_stems[i], length) && strchr("._-", file_name[length])) return index;
        }
    }
    return NONE;
}

/* Only a hash table tells. In GNU's, the last symbol ends the chain that starts highest. */
static size_t count_symbols(const struct dl_phdr_info *binary) {
    const uint32_t *table = dynamic_table(binary, DT_HASH);
    if (table) return table[1];
    if (!(table = dynamic_table(binary, DT_GNU_HASH))) return 0;
    const uint32_t *buckets = table + 4 + 2 * table[2], *chains = buckets + table[0] - table[1];
    uint32_t last = 0;
    for (uint32_t i = 0; i < table[0]; i++) last = buckets[i] > last ? buckets[i] : last;
    while (last && !(chains[last] & 1)) last++;
    return last + 1;
}

struct redirection {
    struct code code;
    size_t count;
    struct hook **hooks; /* In order of their real functions. */
};

static int by_real_function(const void *first, const void *second) {
    const char *one = (*(struct hook *const *)first)->real, *other = (*(struct hook *const *)second)->real;
    return (one > other) - (one < other);
}

static void redirect_symbols(const struct dl_phdr_info *binary, int library, struct redirection *done) {
    ElfW(Sym) *first = dynamic_table(binary, DT_SYMTAB), *end = first + count_symbols(binary);
    const char *names = dynamic_table(binary, DT_STRTAB), *prefix = libraries[library].name;
    if (!(done->hooks = calloc(end - first, sizeof *done->hooks)) || !set_writable(binary, (char *)first, (char *)end, true))
        return (void)fprintf(stderr, "faultcuda: the calls of %s cannot be watched.\n", binary->dlpi_name);
    for (ElfW(Sym) *each = first; each < end; each++) {
        const char *name = names + each->st_name;
        if (ELF64_ST_TYPE(each->st_info) != STT_FUNC || !each->st_shndx || strncmp(name, prefix, strlen(prefix))) continue;
        struct hook *hook = hook_for(name, (void *)(binary->dlpi_addr + each->st_value), library);
        if (!hook) continue;
        done->hooks[done->count++] = hook;
        each->st_value = (uintptr_t)stub_of(hook) - binary->dlpi_addr;
    }
    set_writable(binary, (char *)first, (char *)end, false);
    qsort(done->hooks, done->count, sizeof *done->hooks, by_real_function);
}

/* The addresses in other binaries. */

/* A linker may fold functions that have the same code, so the name has to agree too. */
static void *stub_in_place_of(const char *symbol, void *real, void *state) {
    const struct redirection *done = state;
    struct hook **end = done->hooks + done->count, *key = &(struct hook){.real = real};
    struct hook **found = bsearch(&key, done->hooks, done->count, sizeof key, by_real_function);
    while (found && found > done->hooks && found[-1]->real == real) found--;
    for (; found && found < end && (*found)->real == real; found++)
        if (!strcmp((*found)->symbol, symbol)) return stub_of(*found);
    return NULL;
}

static int rebind_to_stubs(struct dl_phdr_info *binary, size_t size, void *done) {
    (void)size;
    const struct code code = ((struct redirection *)done)->code;
    if (library_named(basename(binary->dlpi_name)) == NONE) rebind(binary, (struct rebinding){code.start, code.size, stub_in_place_of, done});
    return 0;
}

void redirect_library(const struct dl_phdr_info *binary) {
    const int library = library_named(basename(binary->dlpi_name));
    struct dl_phdr_info shim;
    if (library == NONE || !find_binary(redirect_library, 0, &shim)) return;
    /* The first starts the shim, if it was preloaded. The second keeps the library, which the hooks point into. */
    dlopen(shim.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    dlopen(binary->dlpi_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    pthread_mutex_lock(&redirecting);
    struct redirection done = {code_in(binary)};
    note_code((struct code){(uintptr_t)after_real_call, 1});
    if (note_code(done.code)) redirect_symbols(binary, library, &done);
    if (done.count) dl_iterate_phdr(rebind_to_stubs, &done);
    pthread_mutex_unlock(&redirecting);
    free(done.hooks);
}
