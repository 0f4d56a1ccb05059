/* The tree of calling contexts that `--calls` records. */
#pragma once

#include "contract/events.h"

#include <stdbool.h>

enum counts_arrival {
    ARRIVAL_CALL,
    ARRIVAL_JUMP,
    ARRIVAL_BLOCK, /* from the start of a function whose bounds the engine does not know, to a later block */
};

/* A function as reached from a context. It cost its `packed` events and its row of CONTEXT_SUMS, if it has one. */
struct counts_context {
    uint32_t parent;   /* an earlier row, or COUNTS_NONE */
    uint32_t function; /* the engine's own number for it */
    uint32_t block;    /* with `instruction`, a place in the function */
    uint32_t site;     /* a block that ends with the call or jump that led here, or COUNTS_NONE */
    uint8_t instruction;
    uint8_t arrival;
    uint8_t unused[6];
    uint64_t packed[2];
};

struct counts_context_sum {
    uint32_t context;
    uint32_t unused;
    uint64_t entries;
    uint64_t events[EVENT_LIMIT];
};

/* The commonest events share two words, so that two additions count them all. The top 12 bits count entries. */
static const struct counts_field {
    uint8_t event, word, shift, bits;
} counts_fields[] = {
    {EVENT_INSTRUCTIONS, 0, 0, 16},
    {EVENT_LOADS, 0, 16, 16},
    {EVENT_STORES, 0, 32, 16},
    {EVENT_BRANCHES, 0, 48, 16},
    {EVENT_CONDITIONAL_BRANCHES, 1, 0, 16},
    {EVENT_CALLS, 1, 16, 12},
    {EVENT_RETURNS, 1, 28, 12},
    {EVENT_INDIRECT_BRANCHES, 1, 40, 12},
};

#define COUNTS_ONE_ENTRY (UINT64_C(1) << 52)

/* Tests the top bit of the instructions, which no other field of 16 bits outruns, and that of each field of 12. */
static inline bool counts_packed_is_half_full(const uint64_t packed[2]) {
    const uint64_t top_of_16 = 1 << 15, top_of_12 = 1 << 11;
    const uint64_t narrow = top_of_12 << 16 | top_of_12 << 28 | top_of_12 << 40 | top_of_12 << 52;
    return ((packed[0] & top_of_16) | (packed[1] & narrow)) != 0;
}

/* Adds one of each event that has a field, of a set of 1 << EVENT_*. */
static inline void counts_pack_events(uint64_t packed[2], unsigned events) {
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof counts_fields / sizeof *counts_fields; i++) {
        packed[counts_fields[i].word] += (uint64_t)(events >> counts_fields[i].event & 1) << counts_fields[i].shift;
    }
}

/* Adds to `events`, and returns the entries. */
static inline uint64_t counts_unpack_events(uint64_t *events, const uint64_t packed[2]) {
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof counts_fields / sizeof *counts_fields; i++) {
        struct counts_field field = counts_fields[i];
        events[field.event] += packed[field.word] >> field.shift & ((1U << field.bits) - 1);
    }
    return packed[1] / COUNTS_ONE_ENTRY;
}
