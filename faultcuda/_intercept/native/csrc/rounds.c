/* Rounds: a test program runs its test several times in one process, so that a later round meets what a fault left. */
#include "shim.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pid_t in_round; /* The process, since a death test forks. */

bool is_in_round(void) { return in_round && in_round == getpid(); }

/* Each line has a time, the status, and how much had been written to stdout and to stderr by then. */
static void note_boundary(int status) {
    struct timespec now;
    fflush(NULL);
    clock_gettime(CLOCK_MONOTONIC, &now);
    int file = open_in_folder("rounds", O_WRONLY | O_CREAT | O_APPEND);
    dprintf(file, "%llu %d %lld %lld\n", now.tv_sec * 1000000000ull + now.tv_nsec, status,
            (long long)lseek(STDOUT_FILENO, 0, SEEK_END), (long long)lseek(STDERR_FILENO, 0, SEEK_END));
    close(file);
}

/* The next round would write over it. */
static void set_report_aside(int round) {
    char path[PATH_MAX], kept[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/report", getenv("FAULTCUDA_TRACES"));
    snprintf(kept, sizeof kept, "%s.%d", path, round);
    rename(path, kept);
}

/* Each call must be at one depth of the stack: doctest keeps a pointer to a variable of its first run. */
static __attribute__((noinline)) int run_round(int (*run)(void *), void *session) {
    static int rounds;
    in_round = getpid();
    int status = run(session);
    if (!is_in_round()) exit(status);
    in_round = 0;
    end_round();
    note_boundary(status);
    set_report_aside(rounds++);
    faultcuda_keep_in(getenv("FAULTCUDA_TRACES"));
    end_open_captures();
    return status;
}

/* The rules are changed in their file, which the program's children share. */
int run_rounds(int (*run)(void *), void *session) {
    int repeats = 0, reruns = 0;
    sscanf(getenv("FAULTCUDA_ROUNDS") ?: "", "%d %d", &repeats, &reruns);
    size_t count;
    struct rule *rules = map_rules(&count);

    note_boundary(0);
    int status = run_round(run, session);
    while (repeats-- > 0) {
        for (size_t i = 0; i < count; i++) STORE(rules[i].matches, 0);
        run_round(run, session);
    }
    if (reruns) {
        uint64_t nth[MAX_RULES], matches[MAX_RULES];
        for (size_t i = 0; i < count; i++) nth[i] = rules[i].nth, matches[i] = rules[i].matches, rules[i].nth = UINT64_MAX;
        run_round(run, session);
        for (size_t i = 0; i < count; i++) rules[i].nth = nth[i], rules[i].matches = matches[i];
    }
    return status;
}
