/* One thread's simulated caches: I1 and D1, and behind them a shared last level. Each replaces the line of a set that
 * was used least recently.
 *
 * Nearly all accesses hit in the first level, but which way they hit is a branch that no processor predicts. So
 * first-level lines never move: each has the time of its last use, and a table of hints leads from an address to where
 * its line was last seen. Any hit is then one comparison and one store. */
#pragma once

#include "engine/counts.h"

#include <stddef.h>

/* Added to the address of an instruction, so that both first levels can share the hints. */
#define LRU_FETCH (UINT64_C(1) << 62)
/* No line is ever near this address. */
#define LRU_NOWHERE (UINT64_C(1) << 61)

/* The first few lines are in no cache. They fill one of the host's, to keep the sets aligned. */
enum { LRU_SPARE_LINES = 4, LRU_HINT_SHIFT = 6 };

struct lru_line {
    uint64_t address;
    uint64_t used;
};

struct lru_level {
    uint32_t sets, ways;
    uint32_t shift; /* from an address to its line's number */
    uint32_t first; /* of its lines */
};

struct lru {
    uint64_t clock;
    struct lru_level levels[CACHE_LEVELS];
    uint16_t hints[1 << 16]; /* in words from the first line; a wrong one only costs time */
    _Alignas(64) struct lru_line lines[LRU_SPARE_LINES + 2 * COUNTS_MAX_L1_LINES];
    _Alignas(64) uint64_t last_level[]; /* line numbers plus one, the most recent of each set first */
};

size_t lru_size(const struct counts_cache caches[CACHE_LEVELS]);

/* Makes empty caches in memory that is zero. */
void lru_open(struct lru *lru, const struct counts_cache caches[CACHE_LEVELS]);

/* Which hint leads to the line that probably holds an address. If it does, the access is a hit: set its `used`. */
static inline uint16_t lru_hint(uint64_t address) {
    return address >> LRU_HINT_SHIFT;
}

static inline size_t lru_start_of_set(const struct lru_level *level, uint64_t address) {
    uint64_t line = (address & ~LRU_FETCH) >> level->shift;
    uint64_t mask = level->sets - 1;
    return (__builtin_expect((level->sets & mask) == 0, true) ? line & mask : line % level->sets) * level->ways;
}

static inline uint64_t *lru_last_level_set(struct lru *lru, uint64_t address) {
    return &lru->last_level[lru_start_of_set(&lru->levels[CACHE_LL], address)];
}

/* The way that holds the line, or else the one to replace. It is written so as to compile without branches. */
static inline struct lru_line *lru_choose_among(struct lru_line *set, uint64_t ways, uint64_t line_address) {
    uint64_t least[2] = {UINT64_MAX, UINT64_MAX};
#pragma GCC unroll 8
    for (uint64_t way = 0; way < ways; way++) {
        uint64_t used = set[way].used;
        uint64_t rank = (set[way].address == line_address ? 0 : used) * COUNTS_MAX_WAYS + way;
        least[way % 2] = rank < least[way % 2] ? rank : least[way % 2];
    }
    return &set[(least[0] < least[1] ? least[0] : least[1]) % COUNTS_MAX_WAYS];
}

static inline struct lru_line *lru_choose_way(struct lru *lru, const struct lru_level *level, uint64_t line_address) {
    enum { USUAL_WAYS = 8 };
    struct lru_line *set = &lru->lines[level->first + lru_start_of_set(level, line_address)];
    return level->ways == USUAL_WAYS ? lru_choose_among(set, USUAL_WAYS, line_address)
                                     : lru_choose_among(set, level->ways, line_address);
}

/* Each of these uses the line that holds one byte, and returns whether it was there. The last level is for the first
 * level's misses, in their order; as it never changes the first, it may lag behind. */
static inline __attribute__((always_inline)) bool lru_use_first_level(struct lru *lru, uint64_t address) {
    const struct lru_level *level = &lru->levels[address & LRU_FETCH ? CACHE_I1 : CACHE_D1];
    uint64_t line_address = address >> level->shift << level->shift;
    struct lru_line *line = lru_choose_way(lru, level, line_address);
    bool hit = line->address == line_address;
    lru->hints[lru_hint(address)] = (uint64_t *)line - (uint64_t *)lru->lines;
    *line = (struct lru_line){line_address, ++lru->clock};
    return hit;
}

bool lru_use_last_level(struct lru *lru, uint64_t address);

/* Takes the line that holds one byte out of every level. */
void lru_evict(struct lru *lru, uint64_t address);
