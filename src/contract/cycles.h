/* The cost model: the events that its tool adds. */
#pragma once

/* Each is the event NAME_cycles, and together they are `estimated_cycles`. */
#define COUNTS_CAUSES(X)            \
    X(ISSUE, issue)                 \
    X(UNIT, unit)                   \
    X(DIVISION, division)           \
    X(CHAIN, chain)                 \
    X(MISPREDICTION, misprediction) \
    X(FETCH, fetch)                 \
    X(MEMORY, memory)               \
    X(TLB, tlb)                     \
    X(ATOMIC, atomic)               \
    X(REP, rep)                     \
    X(PAGE_FAULT, page_fault)       \
    X(SYSCALL, syscall)

/* They are added in this order. An amount of CAUSE_ISSUE is for its block's instructions up to the counter's. */
enum counts_cycles_event {
#define X(NAME, name) CAUSE_##NAME,
    COUNTS_CAUSES(X)
#undef X
        CAUSE_COUNT,
    CYCLES_MISPREDICTIONS = CAUSE_COUNT,
    CYCLES_EVENT_COUNT
};

static const char *const counts_cycles_events[CYCLES_EVENT_COUNT] = {
#define X(NAME, name) #name "_cycles",
    COUNTS_CAUSES(X)
#undef X
        "mispredictions",
};

/* Raise it with any change that moves the model's figures, so that diffs know not to compare them. */
enum { CYCLES_MODEL_VERSION = 1 };
