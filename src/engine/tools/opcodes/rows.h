/* One thread's rows of the SLICES table, and a cache of where their amounts are. */
#pragma once

#include "engine/runtime/map.h"
#include "engine/tools/opcodes/slices.h"

enum { RECENT_ROWS = 1 << 13 };

struct recent_row {
    uint32_t id, state;
    uint64_t *amount;
};

/* All zero at first. A later thread goes on adding to the same rows. */
struct slice_rows {
    struct recent_row recent[RECENT_ROWS];
    struct map by_key;
    uint32_t next_row, last_row; /* those that are unused */
    uint32_t pid;                /* of the process whose table they are in */
};

/* A forked child's table starts empty, and it may reuse the rows of any of its parent's threads. */
void rows_check_process(struct slice_rows *rows);

/* Hot routes have numbers close together, which an odd factor keeps apart. */
static inline struct recent_row *rows_recent(struct slice_rows *rows, uint32_t id, uint32_t state) {
    return &rows->recent[(id * UINT32_C(0x9e37) + state) % RECENT_ROWS];
}

static inline bool rows_match(const struct recent_row *recent, uint32_t id, uint32_t state) {
    return recent->id == id && recent->state == state;
}

/* Points the cache at the number of the slice's runs in that state. */
__attribute__((cold)) void rows_recall(struct slice_rows *rows, const struct batch *batch, const struct slice *slice,
                                       uint32_t state);

/* The part of a counter's amount that is due to the handler in charge. */
uint64_t *rows_share(struct slice_rows *rows, const struct batch *batch, uint32_t counter, uint32_t state);
