/* Recovers the tables behind a function's indirect jumps: those that compilers make for `switch` have no symbol. */
#pragma once

#include "vm/decode.h"

struct jump_table {
    uint64_t jump;      /* the instruction, which may also be a call */
    uint64_t address;   /* of the table */
    unsigned width;     /* of its elements */
    int64_t first;      /* the value that selects the first target */
    bool is_bounded;    /* by a range check; if not, the last targets may be other data that looks like targets */
    uint64_t otherwise; /* where the range check sends other values */
    uint64_t *targets;  /* an stb_ds array */
};

/* Follows the code inside `ranges` from the functions at `entries`, then from the `labels` that those jump to by
 * addresses kept in memory. All four are stb_ds arrays. */
struct jump_table *jump_tables_find(struct decoder *decoder, const struct range *ranges, const uint64_t *entries,
                                    const uint64_t *labels);
void jump_tables_free(struct jump_table *tables);
