/* Meeting each binary before its constructors run. Its _init calls __gmon_start__, the profiler's hook, if any library
 * defines it. By then the loader has bound it, and all that is loaded with it. */
#include "jumps.h"
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

static void meet(const struct dl_phdr_info *binary) {
    int error = errno;
    redirect_library(binary);
    if (faultcuda_redirect_runtime) faultcuda_redirect_runtime(binary);
    errno = error;
}

PUBLIC void __gmon_start__(void) {
    struct dl_phdr_info caller;
    /* Until the C library has started, the caller is one that does not need it, and so has nothing of CUDA's. */
    if (environ && find_binary(__builtin_return_address(0), 0, &caller) && *caller.dlpi_name) meet(&caller);
}

/* A program that was built with -pg has a __gmon_start__ of its own, which hides ours from its libraries. The first of
 * them to start gets here through it. So meet them all now, and withdraw that symbol from any that are opened later. */
PUBLIC void __monstartup(unsigned long low, unsigned long high) {
    struct dl_phdr_info binary;
    for (size_t index = 1; environ && find_binary(NULL, index, &binary); index++) meet(&binary);
    void *hook = dlsym(dlopen(NULL, RTLD_LAZY), "__gmon_start__"); /* RTLD_DEFAULT would look in this library first. */
    if (hook && hook != __gmon_start__) withdraw_symbol(hook);
    ((__typeof__(__monstartup) *)dlsym(RTLD_NEXT, "__monstartup"))(low, high);
}

/* For a Python that has imported a framework before it loads the shim. */
PUBLIC void faultcuda_redirect_loaded_libraries(void) {
    struct dl_phdr_info binary;
    for (size_t index = 1; find_binary(NULL, index, &binary); index++) redirect_library(&binary);
}
