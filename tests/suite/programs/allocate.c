/* Uses every function of a heap at random, in several threads, and checks each block's contents and alignment. */
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, BLOCKS = 64, STEPS = 4000 };

static void check(const unsigned char *block, size_t size, unsigned char value) {
    (void)block, (void)size, (void)value; /* for NDEBUG */
    assert(size == 0 || (block[0] == value && memcmp(block, block + 1, size - 1) == 0));
}

static void *work(void *argument) {
    unsigned seed = (uintptr_t)argument;
    unsigned char *blocks[BLOCKS] = {0};
    size_t sizes[BLOCKS] = {0};
    for (int step = 0; step < STEPS; step++) {
        int i = rand_r(&seed) % BLOCKS, way = rand_r(&seed) % 4;
        size_t size = step % 1500 == 0 ? (32 << 20) - 16 + step / 100 : 1 + rand_r(&seed) % (4 << rand_r(&seed) % 14);
        size_t alignment = way == 3 ? 8 << rand_r(&seed) % 11 : 16;
        check(blocks[i], sizes[i], i);
        if (way == 0) {
            blocks[i] = realloc(blocks[i], size);
            check(blocks[i], size < sizes[i] ? size : sizes[i], i);
        } else {
            free(blocks[i]);
            blocks[i] = way == 1 ? malloc(size) : way == 2 ? calloc(size, 1) : aligned_alloc(alignment, size);
            check(blocks[i], way == 2 ? size : 0, 0);
        }
        sizes[i] = malloc_usable_size(blocks[i]);
        assert((uintptr_t)blocks[i] % alignment == 0 && sizes[i] >= size);
        memset(blocks[i], i, sizes[i]);
    }
    return NULL;
}

int main(void) {
    volatile size_t huge = SIZE_MAX - 7;
    void *block = NULL;
    assert(malloc(huge) == NULL && errno == ENOMEM && calloc(huge, 2) == NULL && memalign(64, huge) == NULL);
    assert(posix_memalign(&block, 24, 1) == EINVAL && posix_memalign(&block, 64, huge) == ENOMEM);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, work, (void *)i);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}
