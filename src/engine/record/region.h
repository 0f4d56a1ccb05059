/* The rows of the REGIONS table, which several tools make. */
#pragma once

#include "engine/record/ledger.h"

enum { MAX_REGION_NAME = 1024 };

static inline struct counts_region *region_row(uint32_t region) {
    return &LEDGER_ROWS(REGIONS, region)[region];
}

/* Finds or adds one. */
uint32_t region_named(enum counts_region_kind kind, uint32_t parent, const char *name);

/* Reads a name from the program's memory, cut short if need be. */
const char *region_read_name(char name[MAX_REGION_NAME], uint64_t address);

/* In a forked child: keeps the rows, and forgets what the parent counted in them. */
void regions_forked(void);
