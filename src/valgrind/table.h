/* One dump as the rows of its file: costs by function and line, and calls. */
#pragma once

#include "base/arena.h"
#include "collect/exact/places.h"
#include "valgrind/valgrind.h"

#define UNKNOWN_NAME "???"

/* What the options leave out is 0. */
struct spot {
    const char *file;
    uint64_t address; /* in its image */
    uint32_t line;
    uint32_t function; /* a row of the table's */
};

struct table_function {
    const char *name, *object, *file;
};

struct row_key {
    struct spot spot;
    uint32_t callee; /* COUNTS_NONE for the spot's own cost */
    uint16_t level, callee_level;
};

struct table_row {
    struct row_key key;
    struct spot target; /* of a call */
    uint64_t calls;
    uint64_t events[CG_EVENT_COUNT];
};

/* Its texts last as long as the places that it was made from. The arrays are stb_ds's. */
struct table {
    struct table_function *functions;
    struct table_row *rows;         /* a map */
    const struct table_row **order; /* by function, level, file and place; calls follow their spot's own cost */
    uint64_t totals[CG_EVENT_COUNT];
    uint64_t blocks; /* how many ran */
    const char *trigger;
    struct arena arena;
};

/* False if the dump is damaged. Free the table either way. */
bool table_make(struct table *table, const struct valgrind_options *options, struct places *places);
void table_free(struct table *table);
