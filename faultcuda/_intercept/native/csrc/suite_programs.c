/* Standing in front of a test framework's functions. suite_programs.py finds them, and explains the roles. */
#include "jumps.h"
#include "shim.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The function that runs the selected tests. Its first bytes are put back as soon as it is called. */

static int (*run_tests)(void *);
static char first_bytes[16];

static int run_tests_in_rounds(void *session) {
    overwrite(run_tests, first_bytes, sizeof first_bytes);
    return run_rounds(run_tests, session);
}

static void divert_run(const struct dl_phdr_info *binary, char *function) {
    run_tests = (void *)function;
    memcpy(first_bytes, function, sizeof first_bytes);
    write_jumps(binary, &(struct jump){function, sizeof first_bytes, run_tests_in_rounds}, 1);
}

/* The methods that hear of a test's end. A compiler may inline a virtual one, but only after a look at its table. */

#define ENDINGS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
typedef void ending(void *reporter, void *test);
static ending *real_endings[16];

static void end_test(ending *real, void *reporter, void *test) {
    static int depth; /* One reporter may pass the news on to others. */
    depth++, real(reporter, test), depth--;
    /* Catch2 and doctest also end a test in their handler of its crash, which has a stack of its own. */
    stack_t stack;
    if (!depth && (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_ONSTACK))) count_test();
}

#define DEFINE_ENDING(i) static void ending_##i(void *reporter, void *test) { end_test(real_endings[i], reporter, test); }
#define NAME_ENDING(i) ending_##i,
ENDINGS(DEFINE_ENDING)
static ending *const endings[] = {ENDINGS(NAME_ENDING)};

__attribute__((no_sanitize("address"))) static void divert_endings(ending **table, size_t size) {
    for (ending **slot = table; slot < table + size / sizeof *slot; slot++)
        for (size_t i = 0; i < LENGTH(endings) && real_endings[i]; i++)
            if (*slot == real_endings[i]) overwrite(slot, &endings[i], sizeof *slot);
}

/* Each copy of the runtime has a last error of its own. */

static int (*error_readers[32])(void);

int clear_last_errors(void) {
    int found = 0;
    for (size_t i = 0; i < LENGTH(error_readers) && error_readers[i]; i++) found = error_readers[i]() ?: found;
    return found;
}

/* Reading the list. */

#define APPEND(array, value)                                                                                           \
    for (size_t i = 0; i < LENGTH(array); i++)                                                                         \
        if (!array[i] && (array[i] = (void *)(value))) break

struct wanted_binary {
    const char *path;
    struct dl_phdr_info found;
};

static int find_by_path(struct dl_phdr_info *binary, size_t size, void *state) {
    (void)size;
    struct wanted_binary *wanted = state;
    char path[PATH_MAX];
    wanted->found = *binary;
    return realpath(*binary->dlpi_name ? binary->dlpi_name : "/proc/self/exe", path) && !strcmp(path, wanted->path);
}

void watch_test_program(void) {
    const char *name = getenv("FAULTCUDA_TEST_PROGRAM");
    FILE *list = name ? fopen(name, "re") : NULL;
    if (!list) return;
    unsetenv("FAULTCUDA_TEST_PROGRAM"); /* A death test runs the program again. */
    pass_on_test_count();
    char role, path[4096];
    uintptr_t offset, size;
    while (fscanf(list, "%c %" SCNuPTR " %" SCNuPTR " %4095[^\n]\n", &role, &offset, &size, path) == 4) {
        struct wanted_binary binary = {.path = path};
        if (!dl_iterate_phdr(find_by_path, &binary)) continue;
        uintptr_t address = binary.found.dlpi_addr + offset;
        if (role == 'R' && !run_tests) divert_run(&binary.found, (char *)address);
        if (role == 'E') APPEND(real_endings, address);
        if (role == 'T') divert_endings((ending **)address, size);
        if (role == 'L') APPEND(error_readers, address);
    }
    fclose(list);
    /* Catch2 and doctest put their handlers in front of these, and then pass the signal on. */
    watch_signals();
    is_test_program = true;
}
