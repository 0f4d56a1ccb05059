/* Which chosen functions were inlined at an address. */
#pragma once

#include "contract/protocol.h"

/* Functions that were inlined one into another. They are numbered. */
struct nest {
    uint32_t outer;
    uint32_t number; /* of the innermost function's name */
};

enum { EMPTY_NEST = 0 };

/* Of any but the empty one. */
const struct nest *nest_at(uint32_t nest);

/* Takes each HOOK_STRETCH. */
void stretches_add(uint32_t mapping, const struct counts_hook *hook);

/* The block's nest, or NONE if it is no host's. */
uint32_t stretches_find(uint32_t block);
