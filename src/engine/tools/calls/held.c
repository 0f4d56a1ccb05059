#include "engine/tools/calls/held.h"

struct hold {
    struct held_context shown;
    struct tree *tree;
    uint32_t context;
};

static struct {
    struct array holds;
    struct map by_context;
} held;

static struct hold *hold_at(uint32_t row) {
    return ARRAY_AT(&held.holds, struct hold, row);
}

static void attach(uint32_t row) {
    struct hold *hold = hold_at(row);
    hold->shown.events = tree_sum(hold->tree, &(struct batch){.locked = true}, hold->context)->events;
    *map_place(&held.by_context, hold->context) = row;
}

struct held_context *held_find(struct tree *tree, uint32_t context) {
    uint32_t row = map_get(&held.by_context, context);
    if (row == NONE) {
        row = held.holds.count;
        *ARRAY_PUSH(&held.holds, struct hold) = (struct hold){{.mark = NONE}, tree, context};
        attach(row);
    }
    return &hold_at(row)->shown;
}

void held_lift(void) {
    for (uint32_t row = 0; row < held.holds.count; row++) {
        const struct held_context *shown = &hold_at(row)->shown;
        shown->events[shown->level_event] -= shown->level;
    }
}

void held_restore(const struct pruning *pruning) {
    map_empty(&held.by_context);
    for (uint32_t row = 0; row < held.holds.count; row++) {
        struct hold *hold = hold_at(row);
        hold->context = pruning != NULL ? pruning_keep(pruning, hold->tree, hold->context) : hold->context;
        attach(row);
        hold->shown.events[hold->shown.level_event] += hold->shown.level;
    }
}

void held_forget(void) {
    held.holds.count = 0;
    map_clear(&held.by_context);
}
