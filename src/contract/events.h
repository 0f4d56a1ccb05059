/* What is counted. Every run has the exact events. Tools add others by name, which get the numbers that follow. */
#pragma once

#include <stdint.h>

/* The exact events, in the order that every array of events starts with. */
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
    X(REP_ITERATIONS, rep_iterations)

enum counts_event {
#define X(NAME, name) EVENT_##NAME,
    COUNTS_EVENTS(X)
#undef X
        EVENT_COUNT,
    EVENT_STATIC_COUNT = EVENT_REP_ITERATIONS, /* the events before this follow from the code alone */
    EVENT_LIMIT = 24,                          /* with those that tools add */
};

struct counts_event_name {
    char text[32]; /* ends in a NUL */
};
