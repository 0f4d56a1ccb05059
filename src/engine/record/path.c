#include "engine/record/path.h"

#include "engine/arch/arch.h"
#include "engine/arch/builder.h"
#include "engine/runtime/fail.h"

#include <string.h>

enum { BATCH_OF_COUNTERS = 512, POOL_OF_COUNTERS = 16 };

uint32_t path_create(uint32_t parent, uint32_t block) {
    if (ledger.paths.run_counters.count == 1 << PATH_BITS) {
        engine_fail(0, "the program ran more distinct code than the engine can record");
    }
    *ARRAY_PUSH(&ledger.paths.run_counters, uint32_t) = NONE;
    return ledger_append(TABLE_PATHS, &(struct counts_path){parent, block}, 1);
}

uint32_t path_extend(uint32_t parent, uint32_t block) {
    uint32_t *path = parent == NONE ? ARRAY_AT(&ledger.paths.of_blocks, uint32_t, block)
                                    : map_place(&ledger.paths.by_parts, (uint64_t)parent << 32 | block);
    if (*path == NONE) {
        *path = path_create(parent, block);
    }
    return *path;
}

uint32_t path_head(uint32_t path) {
    while (path_row(path)->parent != NONE) {
        path = path_row(path)->parent;
    }
    return path_row(path)->block;
}

static uint32_t counter_in(uint32_t *place, struct counts_counter row) {
    if (*place == NONE) {
        if (ledger.tables[TABLE_COUNTERS].count == ledger.bank_capacity) {
            engine_fail(0, "the program needs more than %u counters; if `ulimit -v` is set, raise it",
                        ledger.bank_capacity);
        }
        *place = ledger_append(TABLE_COUNTERS, &row, 1);
    }
    return *place;
}

static void keep_near_counters(void) {
    static const struct counts_counter unused[POOL_OF_COUNTERS];
    while (ledger.tables[TABLE_COUNTERS].count + POOL_OF_COUNTERS <= arch.near_counters) {
        ledger.paths.unpooled.end = ledger_append(TABLE_COUNTERS, unused, POOL_OF_COUNTERS) + POOL_OF_COUNTERS;
    }
}

uint32_t path_counter(uint32_t path) {
    if (ledger.tables[TABLE_COUNTERS].count == 0) {
        keep_near_counters();
    }
    struct counts_counter row = {path, block_row(path_row(path)->block)->instructions, COUNTS_RUNS};
    return counter_in(ARRAY_AT(&ledger.paths.run_counters, uint32_t, path), row);
}

/* The rows of the base can no longer be given a meaning. */
static uint32_t room_in(struct counter_pool pool) {
    return pool.next >= ledger.base_rows[TABLE_COUNTERS] ? pool.end - pool.next : 0;
}

/* Pools come from stretches that hold no cold counters. */
static struct counter_pool new_pool(void) {
    struct counter_pool *batch = &ledger.paths.unpooled;
    while (room_in(*batch) < POOL_OF_COUNTERS) {
        batch->next = ledger.tables[TABLE_COUNTERS].count;
        do {
            batch->end = 1 + counter_in(&(uint32_t){NONE}, (struct counts_counter){0});
        } while (batch->end % BATCH_OF_COUNTERS != 0);
    }
    batch->end -= POOL_OF_COUNTERS;
    return (struct counter_pool){batch->end, batch->end + POOL_OF_COUNTERS};
}

uint32_t path_hot_counter(uint32_t path, struct counter_pool *pool) {
    uint32_t *place = ARRAY_AT(&ledger.paths.run_counters, uint32_t, path);
    if (*place == NONE) {
        struct counts_counter row = {path, block_row(path_row(path)->block)->instructions, COUNTS_RUNS};
        *pool = room_in(*pool) != 0 ? *pool : new_pool();
        *place = pool->next++;
        ledger_fill(TABLE_COUNTERS, *place, &row, 1);
    }
    return *place;
}

/* The parent may have used rows of a pool, for paths that the child does not have, before the child copied them. */
void path_forked(void) {
    struct counts_counter *rows = LEDGER_ROWS(COUNTERS, counter);
    for (uint32_t i = ledger.base_rows[TABLE_COUNTERS]; i < ledger.tables[TABLE_COUNTERS].count; i++) {
        if (rows[i].path >= ledger.tables[TABLE_PATHS].count) {
            rows[i] = (struct counts_counter){0};
        }
    }
}

void paths_archive(struct archive *archive) {
    archive_array(archive, &ledger.paths.of_blocks, sizeof(uint32_t));
    archive_array(archive, &ledger.paths.run_counters, sizeof(uint32_t));
    archive_map(archive, &ledger.paths.by_parts);
    archive_map(archive, &ledger.paths.special_counters);
}

static void cut_to_none(struct array *array, uint32_t count) {
    array->count = count;
    memset(array->rows, UINT8_MAX, count * sizeof(uint32_t));
}

void paths_renew(void) {
    cut_to_none(&ledger.paths.of_blocks, ledger.tables[TABLE_BLOCKS].count);
    cut_to_none(&ledger.paths.run_counters, ledger.tables[TABLE_PATHS].count);
    map_clear(&ledger.paths.by_parts);
    map_clear(&ledger.paths.special_counters);
    ledger.paths.unpooled = (struct counter_pool){0};
    ledger.weights.count = 0;
}

uint32_t path_special_counter(uint32_t path, unsigned instructions, unsigned event) {
    uint64_t key = (uint64_t)path << 32 | instructions << 16 | event;
    return counter_in(map_place(&ledger.paths.special_counters, key),
                      (struct counts_counter){path, instructions, event});
}

void path_count(uint64_t *counters, uint32_t path, unsigned instructions, int64_t runs) {
    const struct counts_path *row = path_row(path);
    if (instructions == block_row(row->block)->instructions) {
        counters[path_counter(path)] += runs;
        return;
    }
    /* Two parts, so that signals need a counter for each instruction and not for each way to reach it. */
    if (row->parent != NONE) {
        counters[path_counter(row->parent)] += runs;
    }
    if (instructions > 0) {
        counters[path_special_counter(path_extend(NONE, row->block), instructions, COUNTS_RUNS)] += runs;
    }
}

void path_add_events(const uint64_t *counters, uint64_t events[EVENT_LIMIT]) {
    struct counts_code tables = {ledger.tables[TABLE_CODE].rows, LEDGER_ROWS(BLOCKS, block), LEDGER_ROWS(PATHS, path)};
    uint32_t weighed = ledger.weights.count;
    array_extend(&ledger.weights, ledger.tables[TABLE_PATHS].count - weighed, sizeof(struct counts_weight));
    counts_weigh_paths(&tables, ledger.weights.rows, weighed, ledger.weights.count);
    counts_add_counters(events, &tables, ledger.weights.rows, LEDGER_ROWS(COUNTERS, counter), counters,
                        ledger.tables[TABLE_COUNTERS].count);
}
