/* The rows of the REGIONS table, which several tools make. */
#pragma once

#include "engine/record/ledger.h"

enum { MAX_REGION_NAME = 1024 };

static inline struct counts_region *region_row(uint32_t region) {
    return &LEDGER_ROWS(REGIONS, region)[region];
}

/* What the engine knows of a row besides. The row with no parent stands for its name. */
struct region_state {
    uint32_t name;
    bool is_in_function;                          /* it is a chosen function or region, or lies in one */
    uint32_t holders, sum_of_holders, open_place; /* of a name; see core/other_threads.h */
};

static inline struct region_state *region_state(uint32_t region) {
    return ARRAY_AT(&ledger.region_states, struct region_state, region);
}

/* Finds or adds the row with no parent. */
uint32_t region_named(enum counts_region_kind kind, const char *name);

/* Finds or adds the row of that name under `parent`, which may be NONE. */
uint32_t region_within(uint32_t parent, uint32_t name);

/* Whether a row, which may be NONE, or one around it has that name. */
bool region_lies_in(uint32_t region, uint32_t name);

/* The `regions` of a launch. The first writes that of a row, which may be NONE, and returns its size; nothing is
 * written if `list` is NULL. The second returns the row. */
size_t regions_write_list(char *list, uint32_t region);
uint32_t regions_read_list(struct counts_text list);

/* Reads a name from the program's memory, cut short if need be. */
const char *region_read_name(char name[MAX_REGION_NAME], uint64_t address);

/* In a forked child: keeps the rows, and forgets what the parent counted in them. */
void regions_forked(void);
