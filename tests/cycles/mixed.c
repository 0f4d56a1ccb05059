/* A little of everything that the cost model prices: mixed [sorted]. */
#include <tally/region.h>

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 15 };

static uint32_t numbers[COUNT], next[COUNT * 16];
static volatile uint64_t sink;

static int compare(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static __attribute__((noinline)) void sum_large(void) {
    for (int i = 0; i < 8 * COUNT; i++) {
        if (numbers[i % COUNT] >= 1U << 31) { /* the branch */
            sink += i;
        }
    }
}

static __attribute__((noinline)) void *chase(void *unused) {
    uint32_t at = 0;
    for (size_t i = 0; i < COUNT; i++) {
        next[i * 16] = (i * 5 + 1) % COUNT * 16;
    }
    for (int i = 0; i < 2 * COUNT; i++) {
        at = next[at];
    }
    sink = at;
    return unused;
}

static __attribute__((noinline)) void allocate(void) {
    for (int i = 0; i < 20; i++) {
        char *volatile bytes = malloc(50000 * i + 1);
        memset(bytes, i, 50000 * i + 1);
        free(bytes);
    }
}

int main(int argc, char **argv) {
    static uint32_t sorted[COUNT];
    uint64_t state = 1;
    for (int i = 0; i < COUNT; i++) {
        sorted[i] = numbers[i] = (state = state * 6364136223846793005U + 1) >> 32;
    }
    qsort(sorted, COUNT, sizeof *sorted, compare);
    memmove(numbers, argc > 1 && strcmp(argv[1], "sorted") == 0 ? sorted : numbers, sizeof numbers);
    {
        TALLY_REGION("sum");
        sum_large();
    }
    allocate();
    pthread_t thread;
    pthread_create(&thread, NULL, chase, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        chase(NULL);
        _exit(0);
    }
    return wait(NULL) < 0;
}
