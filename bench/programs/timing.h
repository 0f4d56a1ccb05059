/* Times several loops against each other. They take turns, so that a change of clock speed meets them all. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 201, MAX_LOOPS = 8 };

typedef void timed_loop(long iterations);

static inline double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

/* Sets each loop's median nanoseconds per iteration. */
static inline void time_loops(timed_loop *const *loops, size_t count, long iterations, double *medians) {
    double times[MAX_LOOPS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            double start = now_ns();
            loops[i](iterations);
            times[i][round] = (now_ns() - start) / (double)iterations;
        }
    }
    for (size_t i = 0; i < count; i++) {
        qsort(times[i], ROUNDS, sizeof times[i][0], by_value);
        medians[i] = times[i][ROUNDS / 2];
    }
}
