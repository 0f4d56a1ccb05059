#include "engine/tools/only_in/stretches.h"

#include "engine/jit/block.h"

/* Reaches to the next. */
struct stretch {
    uint64_t start;
    uint32_t nest;
};

static struct {
    struct array all;       /* a mapping's are together, in rising order */
    struct map first, last; /* by mapping */
    struct array nests;     /* but for the empty one */
    struct map nest_numbers;
} stretches;

static struct stretch *stretch_at(uint32_t row) {
    return ARRAY_AT(&stretches.all, struct stretch, row);
}

const struct nest *nest_at(uint32_t nest) {
    return ARRAY_AT(&stretches.nests, struct nest, nest - 1);
}

static uint32_t nest_within(uint32_t outer, uint32_t number) {
    uint32_t *nest = map_place(&stretches.nest_numbers, (uint64_t)outer << 32 | number);
    if (*nest == NONE) {
        *ARRAY_PUSH(&stretches.nests, struct nest) = (struct nest){outer, number};
        *nest = stretches.nests.count;
    }
    return *nest;
}

/* Saved translations know nothing of hosts. */
void stretches_add(uint32_t mapping, const struct counts_hook *hook) {
    uint32_t *last = map_place(&stretches.last, mapping);
    if (*last == NONE) {
        *map_place(&stretches.first, mapping) = stretches.all.count;
    } else if (stretch_at(*last)->nest != NONE && stretch_at(*last)->start < hook->address) {
        block_visit_range(stretch_at(*last)->start, hook->address, block_retire);
    }
    if (*last == NONE || stretch_at(*last)->start != hook->address) {
        *last = stretches.all.count;
        *ARRAY_PUSH(&stretches.all, struct stretch) = (struct stretch){hook->address, EMPTY_NEST};
    }
    struct stretch *stretch = stretch_at(*last);
    uint32_t outer = stretch->nest != NONE ? stretch->nest : EMPTY_NEST; /* one host may start where another ends */
    stretch->nest = hook->value == STRETCH_END    ? NONE
                    : hook->value == STRETCH_HOST ? EMPTY_NEST
                                                  : nest_within(outer, hook->value - STRETCH_COPY);
}

uint32_t stretches_find(uint32_t block) {
    const struct counts_block *row = block_row(block);
    uint32_t low = map_get(&stretches.first, row->mapping);
    if (low == NONE || row->address < stretch_at(low)->start) {
        return NONE;
    }
    for (uint32_t high = map_get(&stretches.last, row->mapping); low < high;) {
        uint32_t middle = (low + high + 1) / 2;
        if (stretch_at(middle)->start <= row->address) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return stretch_at(low)->nest;
}
