/* A hash map from 64-bit keys to row numbers. */
#pragma once

#include "engine/runtime/array.h"

struct __attribute__((packed, aligned(4))) map_slot {
    uint64_t key; /* complemented, so that zeroed memory is empty; UINT64_MAX is no key */
    uint32_t value;
};

/* All zero is an empty map. */
struct map {
    struct map_slot *slots;
    uint32_t capacity, count;
};

/* The value for `key`, or NONE. */
uint32_t map_get(const struct map *map, uint64_t key);

/* Where the value for `key` lives; NONE if the key is new. Good until the next call. */
uint32_t *map_place(struct map *map, uint64_t key);

/* Returns the value that `key` had, or NONE. */
uint32_t map_remove(struct map *map, uint64_t key);

/* The first gives its memory back, and the second keeps it. */
void map_clear(struct map *map);
void map_empty(struct map *map);

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

/* The same for whole words, eight times as fast. */
uint64_t hash_words(uint64_t seed, const uint64_t *words, size_t count);
