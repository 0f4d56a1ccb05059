/* Areas in the order of their addresses. Each step takes logarithmic time, as some programs have many thousands. */
#pragma once

#include <stdint.h>

enum area_flag {
    AREA_SHARED = 1 << 0,
    AREA_ENGINE = 1 << 1, /* the code cache or its tables */
    AREA_VDSO = 1 << 2,
    AREA_STACK = 1 << 3,
    AREA_HAS_CODE = 1 << 4,   /* blocks may have been read from it */
    AREA_GROWS = 1 << 5,      /* the first stack, with the room that it has not yet grown into */
    AREA_NOT_COPIED = 1 << 6, /* a forked child may find it empty or gone */
    AREA_LEAVING = 1 << 7,    /* a call that removes it is under way */
};

struct area {
    uint64_t start, end;
    uint64_t base;    /* the address that offset 0 of the file would have */
    uint32_t file;    /* or NONE for private anonymous memory */
    uint32_t mapping; /* in the ledger, or NONE if not yet needed */
    uint8_t protection;
    uint8_t flags;
    struct area *next;
};

/* The first area that ends after `address`. There is always one: the last lies past all addresses. */
struct area *maps_from(uint64_t address);

/* The highest free range of `size` bytes between `bottom` and `top`, or 0. */
uint64_t maps_find_room(uint64_t size, uint64_t bottom, uint64_t top);

/* For maps.c. The `end` of the area just below may reach over the one in question. */
struct area *areas_insert(struct area area);
void areas_erase(struct area *area);

/* Puts the areas in order again, after a process died in the middle of a change. */
void areas_rebuild(void);
