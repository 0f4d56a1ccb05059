#include "engine/path.h"

#include "engine/block.h"
#include "engine/util/map.h"

enum { PAGE_OF_COUNTERS = 512, POOL_OF_COUNTERS = 16 };

static struct map paths_by_parts, special_counters;

/* For each path, its counter of whole runs, or NONE. */
static struct array run_counters;

uint32_t path_create(uint32_t parent, uint32_t block) {
    if (run_counters.count == MAX_PATHS) {
        ledger_fail(125, 0, "the program ran more distinct code than the engine can record");
    }
    *ARRAY_PUSH(&run_counters, uint32_t) = NONE;
    return ledger_append(TABLE_PATHS, &(struct counts_path){parent, block}, 1);
}

uint32_t path_extend(uint32_t parent, uint32_t block) {
    uint32_t *path =
        parent == NONE ? &block_get(block)->path : map_place(&paths_by_parts, (uint64_t)parent << 32 | block);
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
            ledger_fail(125, 0, "the program needs more than %u counters; if `ulimit -v` is set, raise it",
                        ledger.bank_capacity);
        }
        *place = ledger_append(TABLE_COUNTERS, &row, 1);
    }
    return *place;
}

uint32_t path_counter(uint32_t path) {
    struct counts_counter row = {path, block_row(path_row(path)->block)->instructions, COUNTS_RUNS};
    return counter_in((uint32_t *)run_counters.rows + path, row);
}

/* Pools come from pages that hold no cold counters. */
static struct counter_pool new_pool(void) {
    static struct counter_pool page;
    while (page.end - page.next < POOL_OF_COUNTERS) {
        page.next = ledger.tables[TABLE_COUNTERS].count;
        do {
            page.end = 1 + counter_in(&(uint32_t){NONE}, (struct counts_counter){0});
        } while (page.end % PAGE_OF_COUNTERS != 0);
    }
    page.end -= POOL_OF_COUNTERS;
    return (struct counter_pool){page.end, page.end + POOL_OF_COUNTERS};
}

uint32_t path_hot_counter(uint32_t path, struct counter_pool *pool) {
    uint32_t *place = (uint32_t *)run_counters.rows + path;
    if (*place == NONE) {
        struct counts_counter row = {path, block_row(path_row(path)->block)->instructions, COUNTS_RUNS};
        *pool = pool->next != pool->end ? *pool : new_pool();
        *place = pool->next++;
        LEDGER_ROWS(COUNTERS, counter)[*place] = row;
    }
    return *place;
}

/* The parent may have used rows of a pool, for paths that the child does not have, before the child copied them. */
void path_forked(void) {
    struct counts_counter *rows = LEDGER_ROWS(COUNTERS, counter);
    for (uint32_t i = 0; i < ledger.tables[TABLE_COUNTERS].count; i++) {
        if (rows[i].path >= ledger.tables[TABLE_PATHS].count) {
            rows[i] = (struct counts_counter){0};
        }
    }
}

uint32_t path_special_counter(uint32_t path, unsigned instructions, enum counts_counter_kind kind) {
    uint64_t key = (uint64_t)path << 32 | instructions << 16 | kind;
    return counter_in(map_place(&special_counters, key), (struct counts_counter){path, instructions, kind});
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

static void add_runs(const struct counts_counter *counter, uint64_t runs, uint64_t events[EVENT_COUNT]) {
    const struct counts_path *path = path_row(counter->path);
    block_add_events(path->block, 0, counter->instructions, runs, events);
    while (path->parent != NONE) {
        path = path_row(path->parent);
        block_add_events(path->block, 0, block_row(path->block)->instructions, runs, events);
    }
}

void path_add_events(const uint64_t *counters, uint64_t events[EVENT_COUNT_WITH_CACHES]) {
    const struct counts_counter *rows = LEDGER_ROWS(COUNTERS, counter);
    for (uint32_t i = 0; i < ledger.tables[TABLE_COUNTERS].count; i++) {
        if (counters[i] != 0 && rows[i].kind == COUNTS_RUNS) {
            add_runs(&rows[i], counters[i], events);
        } else if (counters[i] != 0 && counts_is_amount(rows[i].kind)) {
            events[counts_amount_event(rows[i].kind)] += counters[i];
        }
    }
}
