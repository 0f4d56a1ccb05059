/* One thread's simulated caches: I1 and D1, and behind them a shared last level. Each replaces the line of a set that
 * was used least recently.
 *
 * Nearly all accesses hit in the first level, but which way they hit is a branch that no processor predicts. So
 * first-level lines never move: each has the time of its last use, and a table of hints leads from an address to where
 * its line was last seen. Any hit is then one comparison and one store. */
#pragma once

#include "contract/cache.h"
#include "engine/arch/hit_tests.h"

/* The first few lines are in no cache. They fill one of the host's, to keep the sets aligned. */
enum { LRU_SPARE_LINES = 4 };

/* The clock leaves room in its low bits for a way's number. */
enum { LRU_USUAL_WAYS = CLOCK_TICK };

struct lru_level {
    uint32_t sets, ways;
    uint32_t shift; /* from an address to its line's number */
    uint32_t first; /* of its lines */
    bool is_usual;  /* it has the usual ways, and its sets are a power of two */
};

struct lru {
    uint64_t clock;
    struct lru_level levels[CACHE_LEVELS];
    _Alignas(64) struct cache_hints hints;
    struct cache_line lines[LRU_SPARE_LINES + 2 * COUNTS_MAX_L1_LINES];
    _Alignas(64) uint64_t last_level[]; /* line numbers plus one, the most recent of each set first */
};

size_t lru_size(const struct counts_cache caches[CACHE_LEVELS]);

/* Makes empty caches in memory that is zero. */
void lru_open(struct lru *lru, const struct counts_cache caches[CACHE_LEVELS]);

static inline size_t lru_set_number(uint64_t line, uint32_t sets) {
    return __builtin_expect((sets & (sets - 1)) == 0, true) ? line & (sets - 1) : line % sets;
}

static inline uint64_t *lru_last_level_set(struct lru *lru, uint64_t address) {
    const struct lru_level *level = &lru->levels[CACHE_LL];
    return &lru->last_level[lru_set_number(address >> level->shift, level->sets) * level->ways];
}

/* The way that holds the line, or else the one to replace. */
struct cache_line *lru_choose_way(struct lru *lru, const struct lru_level *level, uint64_t line_address);

static inline uint64_t lru_older(const struct cache_line *set, unsigned way) {
    uint64_t one = set[way].used | way, other = set[way + 1].used | (way + 1);
    return one < other ? one : other;
}

/* The same where `is_usual`. A line that a hint has not found is seldom there, and the rest has no branches. */
static inline struct cache_line *lru_choose_usual_way(struct lru *lru, const struct lru_level *level, uint64_t line,
                                                      uint64_t line_address) {
    struct cache_line *set = &lru->lines[level->first + (line & (level->sets - 1)) * LRU_USUAL_WAYS];
#pragma GCC unroll 8
    for (unsigned way = 0; way < LRU_USUAL_WAYS; way++) {
        if (__builtin_expect(set[way].address == line_address, false)) {
            return &set[way];
        }
    }
    uint64_t a = lru_older(set, 0), b = lru_older(set, 2), c = lru_older(set, 4), d = lru_older(set, 6);
    a = a < b ? a : b;
    c = c < d ? c : d;
    return &set[(a < c ? a : c) % LRU_USUAL_WAYS];
}

/* Each of these uses the line that holds one byte, and returns whether it was there. The last level is for the first
 * level's misses, in their order; as it never changes the first, it may lag behind. */
static inline __attribute__((always_inline)) bool lru_use_first_level(struct lru *lru, enum counts_cache_level which,
                                                                      uint64_t address, bool is_usual) {
    const struct lru_level *level = &lru->levels[which];
    uint64_t number = address >> level->shift;
    uint64_t line_address = number << level->shift;
    struct cache_line *line =
        is_usual ? lru_choose_usual_way(lru, level, number, line_address) : lru_choose_way(lru, level, line_address);
    bool hit = line->address == line_address;
    lru->hints.of[which == CACHE_I1 ? HINTS_OF_CODE : HINTS_OF_DATA][hint_number(address)] =
        (uint64_t *)line - (uint64_t *)lru->lines;
    line->address = line_address;
    line->used = lru->clock += CLOCK_TICK;
    return hit;
}

static inline bool lru_use_last_level(struct lru *lru, uint64_t *set, uint64_t address) {
    uint64_t tag = (address >> lru->levels[CACHE_LL].shift) + 1;
    uint64_t moving = tag;
    for (const uint64_t *end = set + lru->levels[CACHE_LL].ways; set < end; set++) {
        uint64_t older = *set;
        *set = moving;
        if (older == tag) {
            return true;
        }
        moving = older;
    }
    return false;
}

/* Takes the line that holds one byte out of every level. */
void lru_evict(struct lru *lru, uint64_t address);
