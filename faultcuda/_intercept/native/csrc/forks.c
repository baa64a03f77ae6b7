/* A test program that is loaded once, waits before its main function, and forks for each run. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Forks would lose the threads of its static constructors, and share their files. CUDA survives no fork at all. */
static bool can_fork(int orders, int replies) {
    enum { DESCRIPTORS_TO_LOOK_AT = 64 };
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS_TO_LOOK_AT; descriptor++)
        if (descriptor != orders && descriptor != replies && fcntl(descriptor, F_GETFD) >= 0) return false;
    return !LOAD(is_published) && !has_other_threads();
}

int open_in_folder(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTCUDA_TRACES"), name);
    return open(path, flags | O_CLOEXEC, 0600);
}

/* The order is a series of texts that each end in a zero: the count of arguments, those, and the environment. */
static void take_order(int *count, char ***arguments) {
    int file = open_in_folder("order", O_RDONLY);
    size_t size = lseek(file, 0, SEEK_END), found = 0;
    char *text = malloc(size), **words = calloc(size + 2, sizeof *words);
    if (file < 0 || !words || pread(file, text, size, 0) != (ssize_t)size) _exit(127);
    close(file);
    *count = atoi(text);
    for (char *word = text + strlen(text) + 1; word < text + size; word += strlen(word) + 1) {
        found += found == (size_t)*count; /* The arguments end in a null pointer. */
        words[found++] = word;
    }
    *arguments = words;
    environ = words + *count + 1;
}

static void start_fork(int *count, char ***arguments) {
    setpgid(0, 0);
    take_order(count, arguments);
    take_settings();
    void (*send_stacks)(bool) = getenv("FAULTCUDA_CONDITIONS") ? dlsym(RTLD_DEFAULT, "faultcuda_send_stacks") : NULL;
    if (send_stacks) send_stacks(true);
}

/* Returns only in a fork, with that run's arguments, or if no forks are asked for. */
void serve_forks(int *count, char ***arguments) {
    int orders, replies, status;
    if (sscanf(getenv("FAULTCUDA_FORKS") ?: "", "%d %d", &orders, &replies) != 2) return;
    if (!can_fork(orders, replies)) _exit(0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (char go; write(replies, ".", 1) == 1 && TEMP_FAILURE_RETRY(read(orders, &go, 1)) == 1;) {
        pid_t child = fork();
        if (!child) return close(orders), close(replies), start_fork(count, arguments);
        int file = open_in_folder("forked", O_WRONLY | O_CREAT | O_TRUNC);
        dprintf(file, "%d", child);
        if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) break;
        dprintf(file, " %d", status);
        close(file);
    }
    _exit(0);
}
