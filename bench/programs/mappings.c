/* Makes N mappings that the kernel cannot join, and removes them in a scattered order. */
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    enum { SIZE = 1 << 16, STRIDE = 7919 };
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    void **mappings = calloc(count + 1, sizeof *mappings);
    for (size_t i = 0; i < count; i++) {
        mappings[i] = mmap(NULL, SIZE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    for (size_t i = 0; i < count; i++) {
        munmap(mappings[i * STRIDE % count], SIZE);
    }
    free(mappings);
}
