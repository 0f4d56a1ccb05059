/* What cold blocks and traces have in common: a block's instructions but its branch, with a count among them. */
#pragma once

#include "engine/x86_64/count.h"

enum counting {
    COUNT_AT_START, /* a sequence that is no part of a block's body does it */
    COUNT_BEFORE_KILLER,
    COUNT_COMPARING_AGAIN,
    COUNT_IN_DEAD_REGISTER,
    COUNT_IN_BRANCH,
    COUNT_WITH_SPILL,
};

/* How and where a piece counts its path. */
struct count_plan {
    enum counting how;
    const struct instruction *before;
    const struct instruction *comparison;
    enum reg scratch;
    uint32_t counter;
    enum count_width width;
};

/* For a block alone, and for a segment of a trace. The caller adds the counter. */
struct count_plan body_plan_cold(const struct instruction *instructions, unsigned count);
struct count_plan body_plan_hot(const struct instruction *instructions, unsigned count);

/* More than any translation of the instructions takes, with `pieces` counts and ends; or ANY_SIZE for unusual ones. */
size_t body_room(const struct instruction *instructions, unsigned count, unsigned pieces);

/* Whether the block gets checks that body_room leaves out, or has one of `flags`. */
bool body_has_checks(uint32_t block, unsigned flags);

/* A register that none of the instructions uses, if there is one. */
enum reg body_free_register(const struct instruction *instructions, unsigned count);

void body_emit(struct builder *builder, uint32_t block, const struct instruction *instructions,
               const struct count_plan *plan);
