/* Simulated caches: their geometry, and the events that their tool adds. */
#pragma once

#include <stdint.h>

enum counts_cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_LEVELS };
enum { COUNTS_MAX_L1_LINES = 1 << 13, COUNTS_MAX_WAYS = 1024 };

/* Its lines are a power of two, and the last level's are the longest. */
struct counts_cache {
    uint32_t sets, ways, line_bytes;
};

/* Extra reads and writes are the accesses beyond one for each load and store. */
#define COUNTS_CACHE_EVENTS(X)                      \
    X(EXTRA_READS, extra_reads)                     \
    X(EXTRA_WRITES, extra_writes)                   \
    X(I1_MISSES, i1_misses)                         \
    X(D1_READ_MISSES, d1_read_misses)               \
    X(D1_WRITE_MISSES, d1_write_misses)             \
    X(LL_INSTRUCTION_MISSES, ll_instruction_misses) \
    X(LL_READ_MISSES, ll_read_misses)               \
    X(LL_WRITE_MISSES, ll_write_misses)

/* They are added in this order, so each is this far from the first. */
enum counts_cache_event {
#define X(NAME, name) CACHE_##NAME,
    COUNTS_CACHE_EVENTS(X)
#undef X
        CACHE_EVENT_COUNT
};
