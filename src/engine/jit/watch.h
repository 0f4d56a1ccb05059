/* Addresses at which tools want BLOCK_WATCHED. They become known only as the program runs. */
#pragma once

#include "engine/jit/block.h"

static inline bool watch_is_at(uint64_t address) {
    return map_get(&jit.hooks.watched_addresses, address) != NONE;
}

/* A block that is there already is read anew. */
static inline void watch_address(uint64_t address) {
    if (!watch_is_at(address)) {
        *map_place(&jit.hooks.watched_addresses, address) = true;
        if (block_find(address) != NONE) {
            block_retire(block_find(address));
        }
    }
}
