/* Three functions with no gap between them. The first has just the room for a near jump. */
#include "jumps.h"

#include <stdio.h>

#if defined(__x86_64__)
#define RETURNS(value) "mov $" #value ", %eax; ret\n"
#else
#define RETURNS(value) "mov w0, " #value "; ret\n"
#endif
__asm__(".pushsection .text; .balign 16\n"
        "first:" RETURNS(1) "second:" RETURNS(2) "third:" RETURNS(3) ".skip 32; end: .popsection");
__attribute__((visibility("hidden"))) int first(void), second(void), third(void), end(void);

static int hundred(void) { return 100; }
static int two_hundred(void) { return 200; }
static void show(void) { printf("%d %d %d\n", first(), second(), third()); }
static int keep(struct dl_phdr_info *binary, size_t size, void *kept) { return *(struct dl_phdr_info *)kept = *binary, 1; }

int main(void) {
    struct dl_phdr_info program;
    dl_iterate_phdr(keep, &program);
    struct jump jumps[] = {{(char *)first, 1, hundred}, {(char *)third, (char *)end - (char *)third, two_hundred}};
    show();
    write_jumps(&program, jumps, 2); /* One has no room, so neither is written. */
    show();
    jumps[0].size = (char *)second - (char *)first;
    write_jumps(&program, jumps, 2);
    show();
}
