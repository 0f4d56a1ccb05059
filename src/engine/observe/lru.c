#include "engine/observe/lru.h"

static const struct lru_line empty_line = {.address = UINT64_C(1) << 63};

size_t lru_size(const struct counts_cache caches[CACHE_LEVELS]) {
    return sizeof(struct lru) + (size_t)caches[CACHE_LL].sets * caches[CACHE_LL].ways * sizeof(uint64_t);
}

void lru_open(struct lru *lru, const struct counts_cache caches[CACHE_LEVELS]) {
    uint32_t lines = 0;
    for (int i = 0; i < CACHE_LEVELS; i++) {
        const struct counts_cache *cache = &caches[i];
        lru->levels[i] = (struct lru_level){cache->sets, cache->ways, __builtin_ctz(cache->line_bytes), lines};
        lines += i != CACHE_LL ? cache->sets * cache->ways : 0;
    }
    for (uint32_t i = 0; i < lines; i++) {
        lru->lines[i] = empty_line;
    }
}

static size_t start_of_set(const struct lru_level *level, uint64_t address) {
    uint64_t line = (address & ~LRU_FETCH) >> level->shift;
    uint64_t mask = level->sets - 1;
    return ((level->sets & mask) == 0 ? line & mask : line % level->sets) * level->ways;
}

static uint64_t last_level_tag(const struct lru *lru, uint64_t address) {
    return ((address & ~LRU_FETCH) >> lru->levels[CACHE_LL].shift) + 1;
}

static enum lru_result use_last_level(struct lru *lru, uint64_t address) {
    const struct lru_level *level = &lru->levels[CACHE_LL];
    uint64_t *way = &lru->last_level[start_of_set(level, address)];
    uint64_t tag = last_level_tag(lru, address);
    uint64_t moving = tag;
    for (const uint64_t *end = way + level->ways; way < end; way++) {
        uint64_t older = *way;
        *way = moving;
        if (older == tag) {
            return LRU_L1_MISS;
        }
        moving = older;
    }
    return LRU_LL_MISS;
}

/* The way that holds the line, or else the one to replace. It is written so as to compile without branches. */
static struct lru_line *choose_way(struct lru *lru, const struct lru_level *level, uint64_t line_address) {
    enum { WAY_BITS = 10 };
    struct lru_line *set = &lru->lines[level->first + start_of_set(level, line_address)];
    uint64_t least = UINT64_MAX;
    for (uint64_t way = 0; way < level->ways; way++) {
        uint64_t rank = (set[way].used + 1) << WAY_BITS;
        rank = (rank & -(uint64_t)(set[way].address != line_address)) | way;
        least = rank < least ? rank : least;
    }
    return &set[least % (1 << WAY_BITS)];
}

enum lru_result lru_use(struct lru *lru, enum counts_cache_level first_level, uint64_t address) {
    const struct lru_level *level = &lru->levels[first_level];
    uint64_t line_address = address >> level->shift << level->shift;
    struct lru_line *line = lru_guess(lru, address);
    if (line->address != line_address) {
        line = choose_way(lru, level, line_address);
        *lru_hint(lru, address) = (uint64_t *)line - (uint64_t *)lru->lines;
    }
    bool hit = line->address == line_address;
    *line = (struct lru_line){line_address, ++lru->clock};
    return hit ? LRU_HIT : use_last_level(lru, address);
}

static void evict_first_level(struct lru *lru, const struct lru_level *level, uint64_t address) {
    uint64_t line_address = address >> level->shift << level->shift;
    struct lru_line *line = choose_way(lru, level, line_address);
    if (line->address == line_address) {
        *line = empty_line;
    }
}

void lru_evict(struct lru *lru, uint64_t address) {
    evict_first_level(lru, &lru->levels[CACHE_I1], address | LRU_FETCH);
    evict_first_level(lru, &lru->levels[CACHE_D1], address);
    const struct lru_level *level = &lru->levels[CACHE_LL];
    uint64_t *set = &lru->last_level[start_of_set(level, address)];
    uint32_t kept = 0;
    for (uint32_t way = 0; way < level->ways; way++) {
        uint64_t tag = set[way];
        set[way] = 0;
        if (tag != last_level_tag(lru, address)) {
            set[kept++] = tag;
        }
    }
}
