/* Standing in front of `allocate` in PyTorch's CUDA allocator. It has no hook, and C++'s exceptions pass through here. */
#include "jumps.h"
#include "shim.h"

#include <dlfcn.h>

enum { ALLOCATE_SLOT = 2, RAW_DELETER_SLOT = 4, CURRENT_DEVICE = -1 }; /* The slots are c10::Allocator's. */

struct data_pointer {
    void *address, *owner[2], *device;
};

struct torch_stream {
    int64_t device, id;
};

typedef void deleter(void *);
static struct data_pointer (*real_allocate)(void *allocator, size_t);
static struct torch_stream (*current_stream)(signed char device);
static void (*set_current_stream)(struct torch_stream);

static void end_request_with(void **address) { faultcuda_end_request((uintptr_t)*address); }
static void restore_stream(struct torch_stream *stream) { set_current_stream(*stream); }

/* Idle blocks belong to their stream. On another, PyTorch asks CUDA, is refused, and throws its own error. */
static struct data_pointer run_out(void *allocator, size_t size) {
    __attribute__((cleanup(restore_stream))) struct torch_stream usual = current_stream(CURRENT_DEVICE);
    set_current_stream((struct torch_stream){usual.device, PER_THREAD_STREAM});
    void *address = real_allocate(allocator, size).address;
    /* The program uses that stream too. No device has this much. */
    (*(deleter *(***)(void *))allocator)[RAW_DELETER_SLOT](allocator)(address);
    return real_allocate(allocator, 1ull << 60);
}

static struct data_pointer allocate_tensor(void *allocator, size_t size) {
    if (!size) return real_allocate(allocator, size);
    __attribute__((cleanup(end_request_with))) void *address = NULL;
    if (!begin_request(size, (uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0)))
        return run_out(allocator, size);
    struct data_pointer result = real_allocate(allocator, size);
    address = result.address;
    return result;
}

/* Returns whether it could. */
PUBLIC bool faultcuda_watch_torch_allocator(void) {
    void *library = dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || real_allocate) return real_allocate;
    void ****allocator = dlsym(library, "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
    current_stream = dlsym(library, "_ZN3c104cuda20getCurrentCUDAStreamEa");
    set_current_stream = dlsym(library, "_ZN3c104cuda20setCurrentCUDAStreamENS0_10CUDAStreamE");
    if (!(allocator && *allocator && current_stream && set_current_stream)) return false;
    void **slot = **allocator + ALLOCATE_SLOT;
    struct dl_phdr_info binary;
    if (!find_binary(slot, 0, &binary) || !set_writable(&binary, (char *)slot, (char *)(slot + 1), true)) return false;
    real_allocate = *slot;
    STORE(*slot, allocate_tensor);
    set_writable(&binary, (char *)slot, (char *)(slot + 1), false);
    return true;
}
