/* The cost model: the events that its tool adds. */
#pragma once

/* Each is the event NAME_cycles, and together they are `estimated_cycles`. */
#define COUNTS_CAUSES(X)                              \
    X(ISSUE, issue, "instructions")                   \
    X(UNIT, unit, "busy units")                       \
    X(DIVISION, division, "divisions")                \
    X(CHAIN, chain, "dependency chains")              \
    X(MISPREDICTION, misprediction, "mispredictions") \
    X(FETCH, fetch, "fetching code")                  \
    X(MEMORY, memory, "cache misses")                 \
    X(TLB, tlb, "TLB misses")                         \
    X(ATOMIC, atomic, "atomics")                      \
    X(REP, rep, "string instructions")                \
    X(PAGE_FAULT, page_fault, "page faults")          \
    X(SYSCALL, syscall, "system calls")

/* They are added in this order. An amount of CAUSE_ISSUE is for its block's instructions up to the counter's. */
enum counts_cycles_event {
#define X(NAME, name, words) CAUSE_##NAME,
    COUNTS_CAUSES(X)
#undef X
        CAUSE_COUNT,
    CYCLES_MISPREDICTIONS = CAUSE_COUNT,
    CYCLES_EVENT_COUNT
};

static const char *const counts_cycles_events[CYCLES_EVENT_COUNT] = {
#define X(NAME, name, words) #name "_cycles",
    COUNTS_CAUSES(X)
#undef X
        "mispredictions",
};

/* Raise it with any change that moves the model's figures, so that diffs know not to compare them. */
enum { CYCLES_MODEL_VERSION = 1 };
