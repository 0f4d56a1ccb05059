/* Paths through blocks, and their counters. Both are made once and never forgotten, so counts survive whatever
 * happens to translated code. */
#pragma once

#include "engine/record/code.h"
#include "engine/runtime/archive.h"

enum { MAX_PATH_BLOCKS = 64, MAX_PATH_INSTRUCTIONS = 256 };

/* The path that runs `parent`, which may be NONE, and then `block`. */
uint32_t path_extend(uint32_t parent, uint32_t block);

/* A new path like that, which path_extend will not find. It spares the search where there is nothing to find. */
uint32_t path_create(uint32_t parent, uint32_t block);

/* The path of the block alone, or NONE if there is none yet. */
static inline uint32_t path_of_block(uint32_t block) {
    return *ARRAY_AT(&ledger.paths.of_blocks, uint32_t, block);
}

static inline const struct counts_path *path_row(uint32_t path) {
    return &LEDGER_ROWS(PATHS, path)[path];
}

/* The first block of a path. */
uint32_t path_head(uint32_t path);

/* The counter of whole runs of a path. Once it exists, this needs no lock. */
uint32_t path_counter(uint32_t path);

/* The same for a path of a trace. A new counter comes from `pool`. */
uint32_t path_hot_counter(uint32_t path, struct counter_pool *pool);

/* The counter of runs that stop after some instructions of the path's last block; or, for another event than
 * COUNTS_RUNS, of an amount for the last of those instructions. */
uint32_t path_special_counter(uint32_t path, unsigned instructions, unsigned event);

/* The counter of an event for one instruction of a block, by whatever path it was reached. */
static inline uint32_t instruction_counter(uint32_t block, unsigned index, unsigned event) {
    return path_special_counter(path_extend(NONE, block), index + 1, event);
}

/* Records `runs` more runs of a path up to the given instruction of its last block. */
void path_count(uint64_t *counters, uint32_t path, unsigned instructions, int64_t runs);

/* Adds up the events that a bank of counters stands for. */
void path_add_events(const uint64_t *counters, uint64_t events[EVENT_LIMIT]);

void paths_archive(struct archive *archive);

/* Follows ledger_renew. */
void paths_renew(void);

/* In a forked child, after ledger_fork. */
void path_forked(void);
