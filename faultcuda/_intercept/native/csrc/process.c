/* The process's start, exit and death. Its exit is seen only if this library was preloaded. */
#include "shim.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_set(const char *variable) { return *(getenv(variable) ?: ""); }

void take_settings(void) {
    STORE(trace->whole_stacks, is_set("FAULTCUDA_WHOLE_STACKS"));
    inherit_rules();
    if (is_set("FAULTCUDA_HOLDS_STREAMS")) faultcuda_hold_streams(true);
}

static void start(void) {
    const char *folder = getenv("FAULTCUDA_TRACES");
    find_driver();
    open_trace(folder);
    trace->is_simulated = simulate != NULL;
    if (folder) take_settings();
}

void faultcuda_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

/* Exit. Thread-local destructors run before any atexit handler, so main and exit are wrapped instead. */

typedef int main_function(int, char **, char **);
static main_function *real_main;

/* Whether any other thread is running, or only waiting for a core. */
static bool another_thread_is_runnable(void) {
    int runnable = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        char path[300], text[128] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
        int file = thread->d_name[0] == '.' ? -1 : open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0) continue;
        const char *after_name = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
        runnable += after_name && after_name[2] == 'R';
        close(file);
    }
    if (threads) closedir(threads);
    return runnable > 1;
}

bool has_other_threads(void) {
    struct stat threads; /* The folder has two links, and one more for each thread. */
    return !stat("/proc/self/task", &threads) && threads.st_nlink > 3;
}

/* A detached thread that was just told to stop is about to release what it holds. In a trial, let it win that race. */
static void let_threads_finish(void) {
    enum { ROUNDS = 50, MICROSECONDS = 20000 };
    uint64_t seen = UINT64_MAX;
    if (!LOAD(trace->whole_stacks) || !has_other_threads()) return;
    for (int round = 0; round < ROUNDS && LOAD(trace->newest_resource); round++) {
        if (seen == (uintptr_t)LOAD(trace->newest_resource) && !another_thread_is_runnable()) return;
        seen = (uintptr_t)LOAD(trace->newest_resource);
        usleep(MICROSECONDS);
    }
}

static int watched_main(int count, char **arguments, char **environment) {
    (void)environment;
    watch_test_program();
    serve_forks(&count, &arguments);
    int code = real_main(count, arguments, environ);
    if (LOAD(trace->whole_stacks) && !python_has_ended()) note_left_error();
    STORE(trace->unwound, 1);
    faultcuda_exiting();
    let_threads_finish();
    return code;
}

PUBLIC int __libc_start_main(main_function *main, int count, char **arguments, void *a, void *b, void *c, void *d) {
    __typeof__(__libc_start_main) *real = dlsym(RTLD_NEXT, "__libc_start_main");
    real_main = main;
    return real(watched_main, count, arguments, a, b, c, d);
}

PUBLIC void exit(int code) {
    __typeof__(exit) *real = dlsym(RTLD_NEXT, "exit");
    if (python_has_ended()) STORE(trace->unwound, 1);
    if (lock_soon()) { /* A signal handler may call exit. */
        if (is_in_round() && !trace->log.crash) {
            trace->log.crash = site_of("", 0, (uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0));
            publish_crash();
        }
        unlock();
        faultcuda_exiting();
    }
    real(code);
    __builtin_unreachable();
}

/* Death. */

static struct sigaction programs_abort; /* The handler that watch_child_signals stands in front of, if any. */

static void note_stack(int signal) {
    int error = errno;
    if (lock_soon()) {
        struct log *log = &trace->log;
        struct site *site = site_of("", 0, (uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0));
        if (signal != SIGRTMAX) {
            if (!log->crash_signal) log->crash = site, log->crash_signal = signal;
            publish_crash();
        } else if (log->thread_stacks < LENGTH(log->threads)) {
            log->threads[log->thread_stacks].site = site;
            log->threads[log->thread_stacks].id = syscall(SYS_gettid);
            thread_name(log->threads[log->thread_stacks].thread);
            STORE(log->thread_stacks, log->thread_stacks + 1);
        }
        unlock();
    }
    if (signal != SIGRTMAX) {
        struct sigaction next = {.sa_handler = SIG_DFL};
        if (signal == SIGABRT) next = programs_abort, programs_abort.sa_handler = SIG_DFL;
        sigaction(signal, &next, NULL);
        raise(signal);
    }
    errno = error;
}

/* Note the stack of a crash, and of each thread that is sent SIGRTMAX. The program's own handlers stay. */
void watch_signals(void) {
    const int signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGRTMAX};
    for (size_t i = 0; i < LENGTH(signals); i++) {
        struct sigaction old, new = {.sa_handler = note_stack, .sa_flags = signals[i] == SIGRTMAX ? SA_RESTART : SA_RESETHAND};
        if (!sigaction(signals[i], NULL, &old) && old.sa_handler == SIG_DFL) sigaction(signals[i], &new, NULL);
    }
}

/* Only its trace tells that a child has died. No handler recovers from an abort, so that is noted ahead of any. */
void watch_child_signals(void) {
    struct sigaction old, new = {.sa_handler = note_stack, .sa_flags = SA_RESETHAND};
    watch_signals();
    if (sigaction(SIGABRT, NULL, &old) || old.sa_handler == note_stack || old.sa_handler == SIG_IGN) return;
    programs_abort = old;
    sigaction(SIGABRT, &new, NULL);
}
