#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Whether this process's ticks are the processor's counter rather than the system's nanoseconds. */
bool tally_ticks_use_counter(void);

/* The rate of the processor's counter, whether or not this process uses it. */
double tally_counter_per_second(void);

static inline uint64_t tally_timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t tally_clock_ns(clockid_t clock);
