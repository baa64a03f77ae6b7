/* A stand-in's entry points. symbols.h, which is generated, lists the SYMBOLS and names the library BEHIND them. */
#include "shim.h"
#include "symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPARE_STUBS 2048 /* For what cuGetProcAddress returns. */
#define NAME(name) #name,

__asm__(".pushsection .text; .balign 32; .hidden stubs; .globl stubs; stubs:\n" SYMBOLS(EXPORTED_STUB)
            REPEAT(SPARE_STUBS, STUB) ".popsection");

extern char stubs[][STUB_SIZE] __attribute__((visibility("hidden")));
static const char *const symbols[] = {SYMBOLS(NAME)};
static struct hook hooks[LENGTH(symbols) + SPARE_STUBS];
static size_t hook_count = LENGTH(symbols);

/* The stub that stands for a function that cuGetProcAddress found. */
static void *stub_for(const char *symbol, void *real, bool per_thread_stream) {
    static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
    if ((uintptr_t)real - (uintptr_t)stubs < LENGTH(hooks) * STUB_SIZE) return real;
    pthread_mutex_lock(&adding);
    size_t i = 0;
    while (i < hook_count && (hooks[i].real != real || strncmp(hooks[i].name, symbol, strlen(hooks[i].name)))) i++;
    if (i == hook_count && i < LENGTH(hooks)) {
        hooks[i].per_thread_stream = per_thread_stream;
        faultcuda_add_hook(&hooks[hook_count++], symbol, real);
    }
    pthread_mutex_unlock(&adding);
    return i < LENGTH(hooks) ? stubs[i] : real;
}

__attribute__((used)) uint64_t enter(PARAMETERS, double stub) {
    enum { PER_THREAD_DEFAULT_STREAM = 2 };
    uintptr_t address;
    memcpy(&address, &stub, sizeof address);
    const struct call call = {
        &hooks[(address - (uintptr_t)stubs) / STUB_SIZE],
        {a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15},
        {f0, f1},
        (uintptr_t)__builtin_dwarf_cfa(),
        (uintptr_t)__builtin_return_address(0),
    };
    uint64_t status = faultcuda_call(&call);
    void **found = (void **)a1;
    if (call.hook->resolves && (int)status == 0 && *found)
        *found = stub_for((const char *)a0, *found, a3 & PER_THREAD_DEFAULT_STREAM);
    return status;
}

/* Programs probe for new functions with dlsym, so withdraw a symbol that the library behind does not have. */
static void withdraw_symbol(void *stub) {
    Dl_info library;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1(stub, &library, (void **)&symbol, RTLD_DL_SYMENT) || !symbol) return;
    void *page = (void *)((uintptr_t)&symbol->st_value & -(uintptr_t)getpagesize());
    if (mprotect(page, 1, PROT_READ | PROT_WRITE)) return;
    symbol->st_value = 0;
    mprotect(page, 1, PROT_READ);
}

__attribute__((constructor)) static void connect_hooks(void) {
    faultcuda_start();
    void *behind = dlopen(BEHIND, RTLD_LAZY);
    for (size_t i = 0; i < LENGTH(symbols); i++) {
        faultcuda_add_hook(&hooks[i], symbols[i], behind ? dlsym(behind, symbols[i]) : NULL);
        if (!hooks[i].real) withdraw_symbol(stubs[i]);
    }
    /* A link beside this library has this name too. Once it has been opened, the loader knows the name as ours. */
    dlopen(UNVERSIONED_NAME, RTLD_LAZY | RTLD_NOLOAD);
    dlerror();
}
