/* Machine code that tests the accesses of a record in the log for hits in a simulated cache, and goes on to the next
 * record's. A hint, chosen by an address, says which line probably holds it. If that line does, the access is a hit,
 * and the line gets the next time of a clock. All else is left to C. */
#pragma once

#include "engine/arch/access.h"

enum { HINT_SHIFT = 6, HINT_BITS = 16, CLOCK_TICK = 8 };

/* Line 0 is in no cache. */
struct cache_line {
    uint64_t address;
    uint64_t used;
};

enum { HINTS_OF_CODE, HINTS_OF_DATA };

/* The lines follow this in memory. A hint counts words from the first of them; a wrong one only costs time. */
struct cache_hints {
    uint16_t of[2][1 << HINT_BITS];
};

static inline uint16_t hint_number(uint64_t address) {
    return address >> HINT_SHIFT;
}

enum hit_test_kind {
    TEST_DATA,
    TEST_RUN, /* the same, for the last of several words in a row. It hits only if they are aligned */
    TEST_FETCH,
    TEST_IRREGULAR, /* never hits */
    TEST_KINDS
};

enum { MAX_HIT_TESTS = 1024 };

/* The address is values[base] + values[index] * scale + displacement. */
struct hit_test {
    uint64_t displacement;
    uint32_t base, index; /* among the record's values, or NONE */
    uint16_t detail;      /* its row */
    uint16_t last_offset; /* in its line, at which the access still fits */
    uint8_t kind;
    uint8_t scale;
    bool adds_thread_base;
    bool follows_in_set; /* a fetch that must be dated later than one before it in the record */
};

/* What the code knows of the thread whose log it reads. */
struct hit_tester {
    struct thread_bases bases;
    /* For each kind, does all that an access calls for when its test does not hit. */
    void (*misses[TEST_KINDS])(struct hit_tester *tester, const struct log_record *record, void *detail,
                               uint64_t address);
};

/* Appends the code for one route to `code`, and returns it. The caller holds the engine's lock. */
const void *hit_tests_compile(struct array *code, const struct hit_test *tests, unsigned count, const void *details,
                              size_t detail_size, uint32_t record_size);

/* `compiled` has the code for each route, and must have the first record's. Returns `end`, or a record whose route has
 * none yet. */
const struct log_record *hit_tests_run(const struct log_record *first, const struct log_record *end,
                                       const void *const *compiled, struct cache_line *lines, uint64_t *clock,
                                       struct hit_tester *tester);
