/* One thread's rows of the STEPS table, and a cache of where their amounts are. */
#pragma once

#include "engine/observe/opcode_pieces.h"
#include "engine/util/map.h"

enum { RECENT_STEPS = 1 << 13 };

struct recent_step {
    uint32_t id, state;
    uint64_t *amount;
};

/* All zero at first. A later thread goes on adding to the same rows. */
struct steps {
    struct recent_step recent[RECENT_STEPS];
    struct map rows;
    uint32_t next_row, last_row; /* those that are unused */
    uint32_t pid;                /* of the process whose table they are in */
};

/* A forked child's table starts empty, and it may reuse the steps of any of its parent's threads. */
void steps_check_process(struct steps *steps);

/* Hot routes have numbers close together, which an odd factor keeps apart. */
static inline struct recent_step *steps_recent(struct steps *steps, uint32_t id, uint32_t state) {
    return &steps->recent[(id * UINT32_C(0x9e37) + state) % RECENT_STEPS];
}

static inline bool steps_match(const struct recent_step *recent, uint32_t id, uint32_t state) {
    return recent->id == id && recent->state == state;
}

/* Points the cache at the number of the piece's runs in that state. */
__attribute__((cold)) void steps_recall(struct steps *steps, const struct batch *batch, const struct piece *piece,
                                        uint32_t state);

/* The part of a counter's amount that is due to the handler in charge. */
uint64_t *steps_share(struct steps *steps, const struct batch *batch, uint32_t counter, uint32_t state);
