/* Which binary makes a call. None of this needs the lock. */
#include "jumps.h"
#include "shim.h"

#include <dlfcn.h>

/* The code of each binary that holds a copy of NVIDIA's runtime. The size is written last. */
static struct segment {
    uintptr_t start, size;
} runtimes[64];
static uint64_t runtime_count;

bool holds_runtime(uintptr_t caller) {
    for (size_t i = 0, count = LOAD(runtime_count); i < count && i < LENGTH(runtimes); i++) {
        uintptr_t size = LOAD(runtimes[i].size);
        if (size && caller - runtimes[i].start < size) return true;
    }
    return false;
}

void note_runtime(uintptr_t caller) {
    struct dl_phdr_info binary;
    if (!caller || holds_runtime(caller) || !find_binary((void *)caller, 0, &binary)) return;
    const ElfW(Phdr) *found = segment_at(&binary, (void *)caller);
    size_t index = ADD(runtime_count, 1) - 1;
    if (index >= LENGTH(runtimes)) return;
    runtimes[index].start = binary.dlpi_addr + found->p_vaddr;
    STORE(runtimes[index].size, found->p_memsz);
}

bool is_compiler(uintptr_t caller) {
    Dl_info binary;
    return dladdr((void *)caller, &binary) &&
           (strstr(binary.dli_fname, "libnvrtc") || strstr(binary.dli_fname, "libnvJitLink"));
}
