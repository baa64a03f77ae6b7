// FIELD prints a field's offset and size, if these headers have it.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>

alignas(64) static char buffer[4096];

#define FIELD(type, path)                                                                                              \
    [](auto *s) {                                                                                                      \
        if constexpr (requires { s->path; }) printf(#type "." #path " %td %zu\n", (char *)&s->path - (char *)s, sizeof s->path); \
    }((type *)buffer);
