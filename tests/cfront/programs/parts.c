/* Calls its own part, a linked library's, and that of a library that it opens twice. */
#include <dlfcn.h>
#include <stdio.h>

int own(int), linked(int);

int main(int count, char **arguments) {
    printf("%d", own(1)), printf(" %d", linked(2));
    for (int round = 3; round <= 4; round++) {
        void *library = dlopen(arguments[1], RTLD_NOW);
        printf(" %d", ((int (*)(int))dlsym(library, "opened"))(round));
        dlclose(library);
    }
    puts("");
}
