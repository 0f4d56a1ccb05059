#include "engine/runtime/map.h"

#include <string.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static uint32_t home_of(const struct map *map, uint64_t key) {
    return (key * GOLDEN_RATIO >> 32) * map->capacity >> 32;
}

static struct map_slot *find(const struct map *map, uint64_t key) {
    uint32_t mask = map->capacity - 1;
    uint32_t index = home_of(map, key);
    while (map->slots[index].key != ~key && map->slots[index].key != 0) {
        index = (index + 1) & mask;
    }
    return &map->slots[index];
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity != 0 ? old.capacity * 2 : 1024;
    map->slots = allocate_pages(map->capacity * sizeof *map->slots);
    for (uint32_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].key != 0) {
            *find(map, ~old.slots[i].key) = old.slots[i];
        }
    }
    free_pages(old.slots, old.capacity * sizeof *old.slots);
}

uint32_t map_get(const struct map *map, uint64_t key) {
    if (map->capacity == 0) {
        return NONE;
    }
    const struct map_slot *slot = find(map, key);
    return slot->key != 0 ? slot->value : NONE;
}

uint32_t *map_place(struct map *map, uint64_t key) {
    if (map->count >= map->capacity / 4 * 3) {
        grow(map);
    }
    struct map_slot *slot = find(map, key);
    if (slot->key == 0) {
        *slot = (struct map_slot){~key, NONE};
        map->count++;
    }
    return (uint32_t *)((char *)slot + offsetof(struct map_slot, value));
}

/* Later keys move back into the gap, unless their home lies after it. */
uint32_t map_remove(struct map *map, uint64_t key) {
    struct map_slot *slot = map->capacity != 0 ? find(map, key) : NULL;
    if (slot == NULL || slot->key == 0) {
        return NONE;
    }
    uint32_t value = slot->value, mask = map->capacity - 1, gap = slot - map->slots;
    for (uint32_t next = (gap + 1) & mask; map->slots[next].key != 0; next = (next + 1) & mask) {
        if (((next - home_of(map, ~map->slots[next].key)) & mask) >= ((next - gap) & mask)) {
            map->slots[gap] = map->slots[next];
            gap = next;
        }
    }
    map->slots[gap].key = 0;
    map->count--;
    return value;
}

void map_empty(struct map *map) {
    if (map->count != 0) {
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    }
    map->count = 0;
}

void map_clear(struct map *map) {
    free_pages(map->slots, map->capacity * sizeof *map->slots);
    *map = (struct map){0};
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        seed = (seed ^ seed >> 29 ^ ((const uint8_t *)bytes)[i]) * GOLDEN_RATIO;
    }
    return seed >> 1;
}

uint64_t hash_words(uint64_t seed, const uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        seed = (seed ^ seed >> 29 ^ words[i]) * GOLDEN_RATIO;
    }
    return seed >> 1;
}
