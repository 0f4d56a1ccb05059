/* The processor that the model stands for: a wide out-of-order core of the early 2020s. Nothing here comes from the
 * host. docs/cycles.md has these figures in words, and contract/cycles.h the version to raise with them. */
#pragma once

#include "contract/cycles.h"
#include "engine/arch/operation.h"

/* Time is kept in ticks, so that fractions of a cycle add up exactly. Prices are in cycles unless they say otherwise.
 */
enum { TICKS = 60 };

/* The front end. */
enum {
    SLOT_TICKS = TICKS / 5,    /* each operation takes a slot */
    TAKEN_TICKS = TICKS / 5,   /* a taken branch wastes those after it */
    LEAST_TAKEN_TICKS = TICKS, /* and there is only one in a cycle */
    INDIRECT_TICKS = TICKS,
    MISPREDICTION = 16,  /* with the time that the branch waits for its block's own results */
    STEADY_STREAK = 500, /* after so many equal outcomes a branch is taken for granted, until it has another */
    NEAR_CODE_BYTES = 24 << 10,
    FAR_CODE_BYTES = 512 << 10,
    NEAR_FETCH = 2, /* for a block that is not among the last NEAR_CODE_BYTES to be fetched */
    FAR_FETCH = 20,
    FETCHED_BYTES = 16, /* in each further cycle */
};

/* Execution. */
enum {
    LOAD_LATENCY = 5,
    FORWARD_LATENCY = 4,         /* from a store to a load of the same bytes */
    FAILED_FORWARD_LATENCY = 16, /* to a load of those and others */
    BUFFERED_STORES = 32,        /* that a load may have to wait for */
    SCHEDULED = 160,             /* how many operations can pass one that is waiting */
    HIDDEN_CHAIN = 24,           /* how far a loop's results may fall behind before it holds anything up */
    REP_START = 20,
    REP_BYTES = 32, /* copied or filled in a cycle; comparisons take a cycle for each element */
};

/* Memory. */
enum {
    LINE_BITS = 6,
    PAGE_BITS = 12,
    L2_BYTES = 1 << 20,
    TLB_PAGES = 2048,
    NEAR_WALK = 20, /* of the page tables, for a page that was used not long ago */
    FAR_WALK = 60,
    WINDOW_TICKS = 300 * SLOT_TICKS, /* the work that goes on during a miss */
    LONGEST_STRIDE = 2 << 10,        /* that prefetching follows */
    SPLIT_ACCESS = 1,
};

enum level { LEVEL_L2, LEVEL_LL, LEVEL_MEMORY, LEVELS };

/* What a line from there takes: beyond a hit, if it is waited for; and how often one can arrive. */
static const struct level_price {
    uint16_t latency, scattered, streamed;
} level_prices[LEVELS] = {
    [LEVEL_L2] = {10, 3, 2},
    [LEVEL_LL] = {70, 10, 6},
    [LEVEL_MEMORY] = {260, 26, 14},
};

/* The kernel. */
enum {
    PAGE_FAULT = 4000,     /* with clearing the page, and freeing it later */
    FILE_PAGE_FAULT = 300, /* one fault maps many such pages */
    SYSCALL = 400,
    SYSCALL_BYTES = 6, /* that it moves in a cycle */
};

enum unit { UNIT_ANY, UNIT_SHIFT, UNIT_MULTIPLY, UNIT_VECTOR, UNIT_SHUFFLE, UNIT_FLOAT, UNIT_LOAD, UNIT_STORE, UNITS };

/* How often each can start an operation. */
static const uint8_t unit_ticks[UNITS] = {
    [UNIT_SHIFT] = TICKS / 2, [UNIT_MULTIPLY] = TICKS,     [UNIT_VECTOR] = TICKS / 3,    [UNIT_SHUFFLE] = TICKS * 2 / 3,
    [UNIT_FLOAT] = TICKS / 2, [UNIT_LOAD] = TICKS * 2 / 5, [UNIT_STORE] = TICKS * 2 / 3,
};

static const struct class_price {
    uint8_t latency;
    uint8_t unit;
    uint8_t slots;
    uint8_t busy; /* for how long it keeps others from starting, for each lane; charged to `cause` */
    uint8_t cause;
} class_prices[OPERATION_CLASSES] = {
    [OPERATION_NONE] = {0, UNIT_ANY, 1},
    [OPERATION_MOVE] = {0, UNIT_ANY, 1},
    [OPERATION_INTEGER] = {1, UNIT_ANY, 1},
    [OPERATION_SHIFT] = {1, UNIT_SHIFT, 1},
    [OPERATION_MULTIPLY] = {3, UNIT_MULTIPLY, 1},
    [OPERATION_BRANCH] = {1, UNIT_SHIFT, 1},
    [OPERATION_DIVIDE_32] = {12, UNIT_ANY, 1, 5, CAUSE_DIVISION},
    [OPERATION_DIVIDE_64] = {16, UNIT_ANY, 1, 8, CAUSE_DIVISION},
    [OPERATION_VECTOR] = {1, UNIT_VECTOR, 1},
    [OPERATION_SHUFFLE] = {1, UNIT_SHUFFLE, 1},
    [OPERATION_TRANSFER] = {3, UNIT_SHUFFLE, 1},
    [OPERATION_FLOAT_ADD] = {3, UNIT_FLOAT, 1},
    [OPERATION_FLOAT_MULTIPLY] = {4, UNIT_FLOAT, 1},
    [OPERATION_DIVIDE_FLOAT] = {11, UNIT_ANY, 1, 2, CAUSE_DIVISION},
    [OPERATION_DIVIDE_DOUBLE] = {15, UNIT_ANY, 1, 4, CAUSE_DIVISION},
    [OPERATION_CRYPTO] = {4, UNIT_SHUFFLE, 1},
    [OPERATION_COMPOUND] = {7, UNIT_MULTIPLY, 4},
    [OPERATION_GATHER] = {20, UNIT_ANY, 4, 3, CAUSE_UNIT},
    [OPERATION_MICROCODE] = {1, UNIT_ANY, 1, 40, CAUSE_UNIT},
    [OPERATION_TRANSCENDENTAL] = {1, UNIT_ANY, 1, 90, CAUSE_UNIT},
    [OPERATION_ATOMIC] = {1, UNIT_ANY, 1, 12, CAUSE_ATOMIC}, /* real ones take from 8 to 20 */
    [OPERATION_FENCE] = {1, UNIT_ANY, 1, 8, CAUSE_ATOMIC},
};
