/* A function's cost by context and by position at once.
 *
 * A profile has that cost by instruction, and by calling context, but not by both. Where a function has several
 * contexts and several parts, each context is taken to have run the parts in the same proportions. The pieces still add
 * up exactly to every context and to every part. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct piece {
    uint32_t function;
    uint32_t site_context;            /* PROFILE_NONE if the profile has no call graph */
    struct profile_position position; /* as `part_of` gave it; zeroed for a cost that has no instructions */
    const uint64_t *cost;             /* good until the next piece */
    bool is_estimate;
};

struct division {
    /* Instructions for which this gives the same position form a part. */
    struct profile_position (*part_of)(void *state, uint32_t function, struct profile_position position);
    /* Pieces come function by function. It may not add to the profile. */
    void (*take)(void *state, const struct piece *piece);
    void *state;
};

/* Contexts that filters have emptied give no pieces. Fails on damaged instructions. */
bool profile_divide(const struct profile *profile, const struct division *division, struct error *error);
