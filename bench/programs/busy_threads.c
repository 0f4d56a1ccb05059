/* Usage: busy_threads THREADS. Each thread does the same fixed work, in the same code, on data of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { VALUES = 2000, ROUNDS = 1500, MOST_THREADS = 64 };

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static void *sort_repeatedly(void *sum) {
    int values[VALUES];
    unsigned seed = 1;
    long medians = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < VALUES; i++) {
            values[i] = rand_r(&seed);
        }
        qsort(values, VALUES, sizeof values[0], compare);
        medians += values[VALUES / 2];
    }
    *(long *)sum = medians;
    return NULL;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS) {
        return 2;
    }
    pthread_t threads[MOST_THREADS];
    long sums[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        pthread_create(&threads[i], NULL, sort_repeatedly, &sums[i]);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("%ld\n", sums[count - 1]);
    return 0;
}
