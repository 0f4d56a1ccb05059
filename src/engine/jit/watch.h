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

/* What a block with BLOCK_WATCHED_ENTRY expects in the scratch's `watched_entry`: its own number, unless a tool has
 * given it a key to share with others. */
static inline uint32_t watch_key(uint32_t block) {
    uint32_t key = map_get(&jit.hooks.watch_keys, block);
    return key != NONE ? key : block;
}

/* Comes before the block is translated. */
static inline void watch_set_key(uint32_t block, uint32_t key) {
    *map_place(&jit.hooks.watch_keys, block) = key;
}
