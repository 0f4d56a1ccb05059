/* Which function an instruction is in, by the bounds that the collector sends. Callers hold the engine's lock. */
#pragma once

#include "contract/protocol.h"

#include <stdbool.h>

/* Code whose bounds are not known while it runs, such as a JIT's, has this bit, and a number for each block. */
#define FUNCTION_UNBOUNDED (UINT32_C(1) << 31)

enum { FIRST_FUNCTION = 8 }; /* lower numbers are free for other meanings */

struct function_place {
    uint32_t function; /* one that starts where another ends has the next number */
    uint64_t end;      /* of the addresses that follow in the same function */
    bool is_entry;
    bool is_stub;
    uint8_t flags; /* all the function's BOUND_*; BOUND_ENTRY only if it `is_entry` */
};

/* Takes the next HOOK_FUNCTION of a mapping. No block need start there, so it returns false. */
bool functions_add(uint32_t mapping, const struct counts_hook *bound);

/* For an address in that block. */
struct function_place functions_find(uint32_t block, uint64_t address);
