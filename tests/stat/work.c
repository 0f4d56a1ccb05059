/* Usage: work PAGES TURNS. A child of a child touches that many new pages; then a thread makes that many turns. */
#include "../support/loop.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *make_turns(void *turns) {
    loop((uintptr_t)turns);
    return NULL;
}

int main(int argc, char **argv) {
    for (int generation = 0; generation < 2; generation++) {
        if (argc != 3 || fork() != 0) {
            return wait(NULL) < 0;
        }
    }
    size_t size = strtoul(argv[1], NULL, 10) * 4096;
    volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += 4096) {
        memory[offset] = 1;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, make_turns, (void *)strtoul(argv[2], NULL, 10));
    return pthread_join(thread, NULL);
}
