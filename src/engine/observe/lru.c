#include "engine/observe/lru.h"

static const struct lru_line empty_line = {.address = UINT64_C(1) << 63, .used = 1};

size_t lru_size(const struct counts_cache caches[CACHE_LEVELS]) {
    return sizeof(struct lru) + (size_t)caches[CACHE_LL].sets * caches[CACHE_LL].ways * sizeof(uint64_t);
}

void lru_open(struct lru *lru, const struct counts_cache caches[CACHE_LEVELS]) {
    lru->clock = empty_line.used;
    uint32_t lines = LRU_SPARE_LINES;
    for (int i = 0; i < CACHE_LEVELS; i++) {
        const struct counts_cache *cache = &caches[i];
        lru->levels[i] = (struct lru_level){cache->sets, cache->ways, __builtin_ctz(cache->line_bytes), lines};
        lines += i != CACHE_LL ? cache->sets * cache->ways : 0;
    }
    for (uint32_t i = 0; i < lines; i++) {
        lru->lines[i] = empty_line;
    }
}

static uint64_t last_level_tag(const struct lru *lru, uint64_t address) {
    return ((address & ~LRU_FETCH) >> lru->levels[CACHE_LL].shift) + 1;
}

bool lru_use_last_level(struct lru *lru, uint64_t address) {
    uint64_t *way = lru_last_level_set(lru, address);
    uint64_t tag = last_level_tag(lru, address);
    uint64_t moving = tag;
    for (const uint64_t *end = way + lru->levels[CACHE_LL].ways; way < end; way++) {
        uint64_t older = *way;
        *way = moving;
        if (older == tag) {
            return true;
        }
        moving = older;
    }
    return false;
}

static void evict_first_level(struct lru *lru, const struct lru_level *level, uint64_t address) {
    uint64_t line_address = address >> level->shift << level->shift;
    struct lru_line *line = lru_choose_way(lru, level, line_address);
    if (line->address == line_address) {
        *line = empty_line;
    }
}

void lru_evict(struct lru *lru, uint64_t address) {
    evict_first_level(lru, &lru->levels[CACHE_I1], address | LRU_FETCH);
    evict_first_level(lru, &lru->levels[CACHE_D1], address);
    uint64_t *set = lru_last_level_set(lru, address);
    uint32_t kept = 0;
    for (uint32_t way = 0; way < lru->levels[CACHE_LL].ways; way++) {
        uint64_t tag = set[way];
        set[way] = 0;
        if (tag != last_level_tag(lru, address)) {
            set[kept++] = tag;
        }
    }
}
