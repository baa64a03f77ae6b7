/* Preloaded into a C++ test's trials, to list the files and folders that they create. new_files.py reads the list. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PUBLIC __attribute__((visibility("default")))
#define REAL(name)                                                                                                     \
    ({                                                                                                                 \
        static __typeof__(name) *real;                                                                                 \
        real ?: (real = dlsym(RTLD_NEXT, #name));                                                                      \
    })

enum { CREATED = '+', REMOVED = '-' };

/* An entry is the mark, an absolute path and a zero. */
static void note(char mark, int folder, const char *path) {
    const char *list = getenv("FAULTCUDA_NEW_FILES");
    if (!list || !strncmp(path, list, strrchr(list, '/') - list)) return;
    int error = errno;
    char link[32] = "/proc/self/cwd", base[PATH_MAX] = "", entry[2 * PATH_MAX + 2];
    if (folder != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    if (*path == '/' || readlink(link, base, sizeof base - 1) > 0) {
        size_t size = snprintf(entry, sizeof entry, "%c%s/%s", mark, base, path + (*path == '/')) + 1;
        int file = syscall(SYS_openat, AT_FDCWD, list, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (size <= sizeof entry) syscall(SYS_write, file, entry, size);
        syscall(SYS_close, file);
    }
    errno = error;
}

static bool is_absent(int folder, const char *path) {
    int error = errno;
    struct stat unused;
    bool absent = fstatat(folder, path, &unused, AT_SYMLINK_NOFOLLOW) && errno == ENOENT;
    return errno = error, absent;
}

#define OPENS(name, folder, parameters, ...)                                                                           \
    PUBLIC int name parameters {                                                                                       \
        va_list rest;                                                                                                  \
        va_start(rest, flags);                                                                                         \
        int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;                        \
        va_end(rest);                                                                                                  \
        bool is_new = flags & O_CREAT && is_absent(folder, path);                                                      \
        int file = REAL(name)(__VA_ARGS__, flags, mode);                                                               \
        if (is_new && file >= 0) note(CREATED, folder, path);                                                          \
        return file;                                                                                                   \
    }
OPENS(open, AT_FDCWD, (const char *path, int flags, ...), path)
OPENS(open64, AT_FDCWD, (const char *path, int flags, ...), path)
OPENS(openat, folder, (int folder, const char *path, int flags, ...), folder, path)
OPENS(openat64, folder, (int folder, const char *path, int flags, ...), folder, path)

#define OPENS_A_STREAM(name)                                                                                           \
    PUBLIC FILE *name(const char *path, const char *mode) {                                                            \
        bool is_new = *mode != 'r' && is_absent(AT_FDCWD, path);                                                       \
        FILE *stream = REAL(name)(path, mode);                                                                         \
        if (is_new && stream) note(CREATED, AT_FDCWD, path);                                                           \
        return stream;                                                                                                 \
    }
OPENS_A_STREAM(fopen)
OPENS_A_STREAM(fopen64)

#define NOTES(name, mark, folder, parameters, ...)                                                                     \
    PUBLIC int name parameters {                                                                                       \
        int failed = REAL(name)(__VA_ARGS__);                                                                          \
        if (!failed) note(mark, folder, path);                                                                         \
        return failed;                                                                                                 \
    }
NOTES(mkdir, CREATED, AT_FDCWD, (const char *path, mode_t mode), path, mode)
NOTES(mkdirat, CREATED, folder, (int folder, const char *path, mode_t mode), folder, path, mode)

/* What is removed and then created again was there before, and is not the trial's to take away. */
NOTES(unlink, REMOVED, AT_FDCWD, (const char *path), path)
NOTES(remove, REMOVED, AT_FDCWD, (const char *path), path)
NOTES(rmdir, REMOVED, AT_FDCWD, (const char *path), path)
NOTES(unlinkat, REMOVED, folder, (int folder, const char *path, int flags), folder, path, flags)
NOTES(rename, REMOVED, AT_FDCWD, (const char *path, const char *to), path, to)
NOTES(renameat, REMOVED, folder, (int folder, const char *path, int other, const char *to), folder, path, other, to)
NOTES(renameat2, REMOVED, folder, (int folder, const char *path, int other, const char *to, unsigned flags), folder,
      path, other, to, flags)
