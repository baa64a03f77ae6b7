/* The memory that holds every record. Given a folder it is a mapped file, and so outlives a crash. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { CAPACITY = 256 << 20, GROWTH = 256 << 10 };

static struct trace unusable = {.lost = ENOMEM};
struct trace *trace = &unusable;
bool is_published, is_test_program;

static bool locked;
static struct entry *buckets[1 << 17];
static char folder[PATH_MAX - 32], childrens_folder[sizeof folder], path[PATH_MAX];
static size_t file_size; /* 0 while there is no file. */
static void *copy_for_child;
static bool is_followed_child;

static bool try_lock(void) { return !__atomic_exchange_n(&locked, true, __ATOMIC_ACQUIRE); }

/* A spin lock, at half the cost of a mutex. It is held for nanoseconds, or for so long that polling is cheap. */
void lock(void) {
    for (unsigned tries = 0; !try_lock(); tries++) tries < 100 ? sched_yield() : usleep(100);
}

void unlock(void) { STORE(locked, false); }

/* For a signal handler, whose own thread may have the lock. */
bool lock_soon(void) {
    for (int tries = 0; tries < 200; tries++, usleep(1000))
        if (try_lock()) return true;
    return false;
}

static void *map_memory(void) {
    return mmap(NULL, CAPACITY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Blocks are claimed before they are touched, since a full disk under a mapping would be a SIGBUS. */
static int grow_file(int file, size_t needed) {
    size_t size = (needed / GROWTH + 1) * GROWTH;
    struct rlimit limit;
    if (file < 0) return errno;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur) return EFBIG;
    int error = posix_fallocate(file, file_size, size - file_size);
    if (!error) file_size = size;
    return error;
}

static void give_up(int error) {
    STORE(trace->lost, error);
    fprintf(stderr, "faultcuda: the trace cannot grow (%s), so CUDA calls now pass unwatched.\n", strerror(error));
}

static void move_to_file(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    trace->started = now.tv_sec * 1000000000ull + now.tv_nsec;
    trace->pid = getpid();
    int arguments = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(arguments, trace->arguments, sizeof trace->arguments);
    trace->arguments_size = size < 0 ? 0 : size;
    close(arguments);
    snprintf(path, sizeof path, "%s/XXXXXX.trace", folder);
    int file = mkostemps(path, strlen(".trace"), O_CLOEXEC), error = grow_file(file, trace->used);
    if (!error && pwrite(file, trace, trace->used, 0) != (ssize_t)trace->used) error = ENOSPC;
    if (!error && mmap(trace, CAPACITY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != trace) error = errno;
    if (file >= 0) close(file);
    if (error) give_up(error);
    else watch_signals();
}

/* A child may outlive the test that forked it, and so its folder. */
static bool needs_file(void) { return *folder && !file_size && !trace->lost && !(is_followed_child && access(folder, F_OK)); }

/* The crash of a child or of a test counts even if it has made no CUDA call. */
void publish_crash(void) {
    if ((is_followed_child || is_test_program) && needs_file()) move_to_file();
}

/* Move the trace to its file at the first CUDA call, so that a process which makes none leaves no file. */
void publish(void) {
    lock();
    if (needs_file()) move_to_file();
    STORE(is_published, true);
    unlock();
}

void *allocate(size_t size) {
    size_t end = trace->used + (size + 7) / 8 * 8;
    if (trace->lost) return NULL;
    int error = end >= CAPACITY ? ENOMEM : 0;
    if (!error && file_size && end > file_size) {
        int file = open(path, O_RDWR | O_CLOEXEC); /* The program may close descriptors that it did not open. */
        error = grow_file(file, end);
        if (file >= 0) close(file);
    }
    if (error) return give_up(error), NULL;
    void *record = (char *)trace + trace->used;
    trace->used = end;
    return record;
}

char *keep_text(const char *text) {
    char *copy = allocate(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

void *look_up(uint64_t key) {
    struct entry *entry = buckets[key % LENGTH(buckets)];
    while (entry && entry->key != key) entry = entry->chained;
    return entry;
}

void insert(void *record, uint64_t key) {
    struct entry **bucket = &buckets[key % LENGTH(buckets)];
    *(struct entry *)record = (struct entry){*bucket, key};
    *bucket = record;
}

void withdraw(void *record) {
    struct entry *entry = record, **link = &buckets[entry->key % LENGTH(buckets)];
    while (*link != entry) link = &(*link)->chained;
    *link = entry->chained;
}

struct event note_event(const struct facts *facts, uint64_t status) {
    struct log *log = &trace->log;
    struct event event = {facts->site, facts->handle, facts->size, status};
    if (facts->site && (!log->firings || log->events < log->events_before_firing + LENGTH(log->timeline) / 2))
        log->timeline[log->events++ % LENGTH(log->timeline)] = event;
    return event;
}

static void begin_run(void) {
    memset(&trace->log, 0, sizeof trace->log);
    ADD(trace->run, 1);
}

void faultcuda_begin(uint64_t whole_stacks) {
    lock();
    begin_run();
    STORE(trace->whole_stacks, whole_stacks);
    unlock();
}

/* A program that a test starts, as a death test does, learns from this variable whose its calls are. */
static char tests_ended_variable[48] = "FAULTCUDA_TESTS_ENDED=";

void pass_on_test_count(void) { putenv(tests_ended_variable); }

/* A test of a C++ suite has ended. Later calls get sites of their own. */
void count_test(void) {
    publish();
    lock();
    sprintf(strchr(tests_ended_variable, '=') + 1, "%llu", (unsigned long long)++trace->tests_ended);
    for (struct hook *hook = all_hooks; hook; hook = hook->next) STORE(hook->site, NULL);
    unlock();
}

PUBLIC struct trace *faultcuda_trace(void) { return trace; }

/* A forked child goes on with a private copy, which gets a file of its own if the child calls CUDA. */

static void copy_trace(void) {
    lock();
    copy_for_child = file_size ? map_memory() : MAP_FAILED;
    if (copy_for_child != MAP_FAILED) memcpy(copy_for_child, trace, trace->used);
}

static void drop_copy(void) {
    if (copy_for_child != MAP_FAILED) munmap(copy_for_child, CAPACITY);
    unlock();
}

static void adopt_copy(void) {
    if (file_size) {
        file_size = 0;
        if (mremap(copy_for_child, CAPACITY, CAPACITY, MREMAP_MAYMOVE | MREMAP_FIXED, trace) == trace) begin_run();
        else trace = &unusable;
    }
    STORE(is_published, false);
    unlock();
}

static void before_fork(void) {
    copy_trace();
    if (*childrens_folder) mkdir(childrens_folder, 0700);
}

static void in_child(void) {
    is_followed_child = *childrens_folder || (trace->in_command && (is_published || is_followed_child));
    if (*childrens_folder) strcpy(folder, childrens_folder);
    if (is_followed_child && !file_size) begin_run();
    adopt_copy();
    if (!is_followed_child) return;
    trace->has_inherited_cuda |= trace->has_started_cuda;
    trace->whole_stacks |= trace->has_inherited_cuda; /* So that each call that CUDA refuses is noted. */
    watch_child_signals();
}

/* With "", the children are no longer followed. */
PUBLIC void faultcuda_keep_children_in(const char *new_folder) {
    lock();
    snprintf(childrens_folder, sizeof childrens_folder, "%s", new_folder);
    unlock();
}

/* From its next call on, this process writes to a new file in that folder. */
void faultcuda_keep_in(const char *new_folder) {
    copy_trace();
    snprintf(folder, sizeof folder, "%s", new_folder);
    adopt_copy();
    watch_signals(); /* Now, so that a handler that Python installs later passes the signal on. */
}

void open_trace(const char *in_folder) {
    struct trace *memory = map_memory();
    if (memory == MAP_FAILED) return give_up(errno);
    trace = memory;
    trace->address = (uintptr_t)trace;
    trace->used = sizeof *trace;
    trace->run = 1;
    trace->tests_ended = strtoull(getenv("FAULTCUDA_TESTS_ENDED") ?: "", NULL, 10);
    trace->in_command = in_folder != NULL;
    snprintf(folder, sizeof folder, "%s", in_folder ?: "");
    pthread_atfork(before_fork, drop_copy, in_child);
}
