/* What is counted. Every run has the exact events. Tools add others by name, which get the numbers that follow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The exact events, in the order that every array of events starts with. tally_read shows it to programs. */
#define COUNTS_EVENTS(X)                          \
    X(INSTRUCTIONS, instructions)                 \
    X(LOADS, loads)                               \
    X(STORES, stores)                             \
    X(PREFETCHES, prefetches)                     \
    X(BRANCHES, branches)                         \
    X(CONDITIONAL_BRANCHES, conditional_branches) \
    X(CALLS, calls)                               \
    X(RETURNS, returns)                           \
    X(INDIRECT_BRANCHES, indirect_branches)       \
    X(SYSCALLS, syscalls)                         \
    X(REP_ITERATIONS, rep_iterations)             \
    X(ATOMICS, atomics)                           \
    X(DIVISIONS, divisions)

enum counts_event {
#define X(NAME, name) EVENT_##NAME,
    COUNTS_EVENTS(X)
#undef X
        EVENT_COUNT,
    EVENT_LIMIT = 40, /* with those that tools add */
};

/* Whether it follows from the code alone. The others have counters that hold amounts. */
static inline bool counts_event_is_static(unsigned event) {
    return event < EVENT_COUNT && event != EVENT_REP_ITERATIONS;
}

struct counts_event_name {
    char text[32]; /* ends in a NUL */
};
