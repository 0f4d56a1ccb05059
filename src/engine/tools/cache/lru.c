#include "engine/tools/cache/lru.h"

static const struct cache_line empty_line = {.address = UINT64_C(1) << 63};

size_t lru_size(const struct counts_cache caches[CACHE_LEVELS]) {
    return sizeof(struct lru) + (size_t)caches[CACHE_LL].sets * caches[CACHE_LL].ways * sizeof(uint64_t);
}

void lru_open(struct lru *lru, const struct counts_cache caches[CACHE_LEVELS]) {
    uint32_t lines = LRU_SPARE_LINES;
    for (int i = 0; i < CACHE_LEVELS; i++) {
        const struct counts_cache *cache = &caches[i];
        bool is_usual = cache->ways == LRU_USUAL_WAYS && (cache->sets & (cache->sets - 1)) == 0;
        lru->levels[i] =
            (struct lru_level){cache->sets, cache->ways, __builtin_ctz(cache->line_bytes), lines, is_usual};
        lines += i != CACHE_LL ? cache->sets * cache->ways : 0;
    }
    for (uint32_t i = 0; i < lines; i++) {
        lru->lines[i] = empty_line;
    }
}

struct cache_line *lru_choose_way(struct lru *lru, const struct lru_level *level, uint64_t line_address) {
    size_t number = lru_set_number(line_address >> level->shift, level->sets);
    struct cache_line *set = &lru->lines[level->first + number * level->ways];
    uint64_t least = UINT64_MAX;
    for (uint32_t way = 0; way < level->ways; way++) {
        if (set[way].address == line_address) {
            return &set[way];
        }
        uint64_t rank = set[way].used * (COUNTS_MAX_WAYS / CLOCK_TICK) + way;
        least = rank < least ? rank : least;
    }
    return &set[least % COUNTS_MAX_WAYS];
}

static void evict_first_level(struct lru *lru, const struct lru_level *level, uint64_t address) {
    uint64_t line_address = address >> level->shift << level->shift;
    struct cache_line *line = lru_choose_way(lru, level, line_address);
    if (line->address == line_address) {
        *line = empty_line;
    }
}

void lru_evict(struct lru *lru, uint64_t address) {
    evict_first_level(lru, &lru->levels[CACHE_I1], address);
    evict_first_level(lru, &lru->levels[CACHE_D1], address);
    uint64_t *set = lru_last_level_set(lru, address);
    uint32_t kept = 0;
    for (uint32_t way = 0; way < lru->levels[CACHE_LL].ways; way++) {
        uint64_t tag = set[way];
        set[way] = 0;
        if (tag != (address >> lru->levels[CACHE_LL].shift) + 1) {
            set[kept++] = tag;
        }
    }
}
