/* Paths through blocks, and their counters. Both are made once and never forgotten, so counts survive whatever
 * happens to translated code. Callers hold the engine's lock. */
#pragma once

#include "engine/ledger.h"

enum { PATH_BITS = 27, MAX_PATHS = 1 << PATH_BITS };

/* The path that runs `parent`, which may be NONE, and then `block`. */
uint32_t path_extend(uint32_t parent, uint32_t block);

/* A new path like that, which path_extend will not find. It spares the search where there is nothing to find. */
uint32_t path_create(uint32_t parent, uint32_t block);

static inline const struct counts_path *path_row(uint32_t path) {
    return &LEDGER_ROWS(PATHS, path)[path];
}

/* The first block of a path. */
uint32_t path_head(uint32_t path);

/* The counter of whole runs of a path. Once it exists, this needs no lock. */
uint32_t path_counter(uint32_t path);

/* Rows of COUNTERS that are set aside, so that code which runs together counts in the same cache lines. Until used,
 * they stand for nothing. All zero is an empty pool. */
struct counter_pool {
    uint32_t next, end;
};

/* The same for a path of a trace. A new counter comes from `pool`. */
uint32_t path_hot_counter(uint32_t path, struct counter_pool *pool);

void path_forked(void);

/* The counter of another kind, or of runs that stop after some instructions of the path's last block. */
uint32_t path_special_counter(uint32_t path, unsigned instructions, enum counts_counter_kind kind);

/* Records `runs` more runs of a path up to the given instruction of its last block. */
void path_count(uint64_t *counters, uint32_t path, unsigned instructions, int64_t runs);

/* Adds up the events that a bank of counters stands for. */
void path_add_events(const uint64_t *counters, uint64_t events[EVENT_COUNT_WITH_CACHES]);
