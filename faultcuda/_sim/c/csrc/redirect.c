/* Sends the entry points of NVIDIA's own runtime, if it is linked statically or is CUDA 12's, to the stand-in.
 *
 * That must happen before the binary's constructors register its kernels, and the shim's loading.c calls this just then.
 * A runtime that is not redirected gives itself away later: see client.py.
 */
#include "jumps.h"
#include "shim.h"
#include "symbols.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ENTRY_POINTS = 2048, ROOM_FOR_A_JUMP = 16 };

struct file {
    const char *data;
    size_t size;
};

struct symbols {
    const ElfW(Sym) *first, *end;
    const char *names;
    size_t names_size;
};

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

/* Reading the binary. */

/* A runtime needs that to load the driver. It is in memory, so most binaries are passed over with no system call. */
static bool imports_dlopen(const struct dl_phdr_info *binary) {
    const char *names = dynamic_table(binary, DT_STRTAB);
    return names && memmem(names, dynamic_entry(binary, DT_STRSZ), "dlopen", sizeof "dlopen");
}

static const void *part_of(struct file file, size_t offset, size_t size) {
    return offset <= file.size && size <= file.size - offset ? file.data + offset : NULL;
}

/* Finds none if the file is damaged, or is not the one that was loaded. */
static struct symbols find_symbols(const struct dl_phdr_info *binary, struct file file, ElfW(Word) type) {
    const ElfW(Ehdr) *head = part_of(file, 0, sizeof *head);
    size_t size = binary->dlpi_phnum * sizeof *binary->dlpi_phdr;
    const void *segments = head ? part_of(file, head->e_phoff, size) : NULL;
    if (!segments || memcmp(segments, binary->dlpi_phdr, size)) return (struct symbols){0};
    const ElfW(Shdr) *sections = part_of(file, head->e_shoff, head->e_shnum * sizeof *sections);
    for (const ElfW(Shdr) *each = sections; sections && each < sections + head->e_shnum; each++) {
        if (each->sh_type != type || each->sh_link >= head->e_shnum) continue;
        const ElfW(Shdr) *text = &sections[each->sh_link];
        const ElfW(Sym) *first = part_of(file, each->sh_offset, each->sh_size);
        const char *names = part_of(file, text->sh_offset, text->sh_size);
        if (first && names && text->sh_size && !names[text->sh_size - 1])
            return (struct symbols){first, first + each->sh_size / sizeof *first, names, text->sh_size};
    }
    return (struct symbols){0};
}

static const char *function_name(struct symbols table, const ElfW(Sym) *symbol) {
    bool is_function = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx && symbol->st_name < table.names_size;
    return is_function ? table.names + symbol->st_name : "";
}

static bool is_entry_point(const char *name) {
    if (name[0] == '_' && name[1] == '_') name += 2;
    return name[0] == 'c' && starts_with(name, "cuda") && isupper((unsigned char)name[4]);
}

/* What a runtime's entry points say of its age. */
struct age {
    bool has_12s_properties, has_thread_functions;
};

static void note_entry_point(struct age *age, const char *name) {
    age->has_12s_properties |= !strcmp(name, "cudaGetDeviceProperties_v2");
    age->has_thread_functions |= !strcmp(name, "cudaThreadExit");
}

/* 0 for one that is older than 12. */
static int major_version(struct age age) { return age.has_12s_properties ? 12 : age.has_thread_functions ? 0 : 13; }

/* Also 0 for a project's own mock of the API. */
static int runtime_version(struct symbols table, bool is_nvidias) {
    struct age age = {0};
    for (const ElfW(Sym) *each = table.first; each < table.end; each++) {
        const char *name = function_name(table, each);
        if (is_entry_point(name)) note_entry_point(&age, name);
        else if (!is_nvidias) is_nvidias = starts_with(name, "libcudart_static_") || starts_with(name, "__cudart");
    }
    return is_nvidias ? major_version(age) : 0;
}

/* Redirecting it. */

static const char *own_path(void) {
    static Dl_info own;
    if (!own.dli_fname) dladdr(&own, &own);
    return own.dli_fname;
}

static void *stand_in_for(void *stand_in, const char *name, int version) {
    char older[96];
    int stem = strcspn(name, "_");
    snprintf(older, sizeof older, "%.*s" CUDA_12_MARK "%s", stem, name, name + stem);
    return (version == 12 ? dlsym(stand_in, older) : NULL) ?: dlsym(stand_in, name);
}

static void redirect_entry_points(const struct dl_phdr_info *binary, struct symbols table, int version) {
    /* This also runs the stand-in's constructors. Those of a preloaded library would come after the binary's. */
    void *stand_in = dlopen(own_path(), RTLD_LAZY | RTLD_NOLOAD);
    struct jump *jumps = calloc(MAX_ENTRY_POINTS, sizeof *jumps);
    size_t count = 0;
    for (const ElfW(Sym) *each = table.first; stand_in && jumps && each < table.end && count < MAX_ENTRY_POINTS; each++) {
        const char *name = function_name(table, each);
        void *target = is_entry_point(name) ? stand_in_for(stand_in, name, version) : NULL;
        if (target) jumps[count++] = (struct jump){(char *)binary->dlpi_addr + each->st_value, each->st_size, target};
    }
    if (count) write_jumps(binary, jumps, count);
    free(jumps);
    dlerror();
}

static bool find_loaded(const char *path, struct dl_phdr_info *binary) {
    void *loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    dlerror();
    return loaded && !dlinfo(loaded, RTLD_DI_LINKMAP, &map) && find_binary(map->l_ld, 0, binary);
}

/* stripped.py has found these in a binary. Each calls a profiler, so none is too short for a jump.
 * Returns the runtime's major version. */
PUBLIC int faultcuda_redirect_stripped(const char *path, const char **names, const size_t *offsets, int count) {
    struct age age = {0};
    for (int i = 0; i < count; i++) note_entry_point(&age, names[i]);
    const int version = major_version(age);
    void *stand_in = dlopen(own_path(), RTLD_LAZY | RTLD_NOLOAD);
    struct dl_phdr_info binary;
    if (!version || !find_loaded(path, &binary)) return version;
    struct jump jumps[count];
    size_t used = 0;
    for (int i = 0; i < count; i++)
        if ((jumps[used].target = stand_in_for(stand_in, names[i], version)))
            jumps[used].function = (char *)binary.dlpi_addr + offsets[i], jumps[used++].size = ROOM_FOR_A_JUMP;
    write_jumps(&binary, jumps, used);
    dlerror();
    return version;
}

static bool falls_back_to_cpu(const char *path) {
    regex_t pattern;
    for (const char *later; (later = strstr(path, "-packages"));) path = later + 1;
    if (regcomp(&pattern, FALLS_BACK_TO_CPU, REG_EXTENDED | REG_NOSUB)) return false;
    bool matches = !regexec(&pattern, path, 0, NULL, 0);
    regfree(&pattern);
    return matches;
}

/* Its data is null if it cannot be read. */
static struct file map_file(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat about;
    void *data = descriptor < 0 || fstat(descriptor, &about) ? MAP_FAILED : mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (descriptor >= 0) close(descriptor);
    return data == MAP_FAILED ? (struct file){0} : (struct file){data, about.st_size};
}

void faultcuda_redirect_runtime(const struct dl_phdr_info *binary) {
    const char *path = *binary->dlpi_name ? binary->dlpi_name : "/proc/self/exe";
    if (!imports_dlopen(binary)) return;
    if (!strncmp(path, own_path(), basename(own_path()) - own_path())) return; /* The links to ours lie side by side. */
    int error = errno;
    struct file file = map_file(path);
    if (file.data) {
        bool is_shared = starts_with(basename(path), "libcudart.so.12") || starts_with(basename(path), "libcudart.so.13");
        struct symbols table = find_symbols(binary, file, is_shared ? SHT_DYNSYM : SHT_SYMTAB);
        int version = table.first && !falls_back_to_cpu(path) ? runtime_version(table, is_shared) : 0;
        if (version) redirect_entry_points(binary, table, version);
        munmap((void *)file.data, file.size);
    }
    errno = error;
}

/* nvcc's constructors can run a second time, but for those of separate compilation, which count their calls. */
static void register_kernels_again(const struct dl_phdr_info *binary, struct symbols table) {
    for (const ElfW(Sym) *each = table.first; each < table.end; each++)
        if (starts_with(function_name(table, each), "__cudaRegisterLinkedBinary")) return;
    for (const ElfW(Sym) *each = table.first; each < table.end; each++)
        if (!strcmp(function_name(table, each), "_ZL24__sti____cudaRegisterAllv"))
            ((void (*)(void))(binary->dlpi_addr + each->st_value))();
}

/* For a binary that was loaded before the stand-in. No thread may be calling its runtime. */
PUBLIC void faultcuda_redirect_late(const char *path) {
    struct dl_phdr_info binary;
    struct file file = find_loaded(path, &binary) ? map_file(path) : (struct file){0};
    if (!file.data) return;
    faultcuda_redirect_runtime(&binary);
    register_kernels_again(&binary, find_symbols(&binary, file, SHT_SYMTAB));
    munmap((void *)file.data, file.size);
}

/* Some linkers drop a program's own call of the hook. It has yet to start only if this library was preloaded.
 * RTLD_DEFAULT would look in this library first. */
__attribute__((constructor)) static void redirect_program(void) {
    struct dl_phdr_info program;
    bool is_preloaded = dlsym(dlopen(NULL, RTLD_LAZY), "__monstartup") == dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "__monstartup");
    if (is_preloaded && find_binary(NULL, 0, &program)) faultcuda_redirect_runtime(&program);
}
