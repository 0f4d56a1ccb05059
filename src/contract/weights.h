/* From counters to events: the multiplication that the engine leaves out while the program runs. */
#pragma once

#include "contract/code.h"

/* Of a shape that has any of SHAPE_RARE. */
static inline enum counts_event counts_rare_event(uint8_t shape) {
    unsigned rare = shape & SHAPE_RARE;
    return rare == SHAPE_PREFETCH ? EVENT_PREFETCHES : rare == SHAPE_ATOMIC ? EVENT_ATOMICS : EVENT_DIVISIONS;
}

/* The events of one instruction, as a set of 1 << EVENT_*. `ending` is ENDING_PLAIN for all but a block's last. */
static inline unsigned counts_instruction_events(uint8_t shape, enum counts_ending ending) {
    enum { BRANCH = 1 << EVENT_BRANCHES, CALL = BRANCH | 1 << EVENT_CALLS, INDIRECT = 1 << EVENT_INDIRECT_BRANCHES };
    static const uint16_t of_ending[ENDING_COUNT] = {
        [ENDING_JUMP] = BRANCH,
        [ENDING_CONDITIONAL] = BRANCH | 1 << EVENT_CONDITIONAL_BRANCHES,
        [ENDING_CALL] = CALL,
        [ENDING_INDIRECT_JUMP] = BRANCH | INDIRECT,
        [ENDING_INDIRECT_CALL] = CALL | INDIRECT,
        [ENDING_RETURN] = BRANCH | 1 << EVENT_RETURNS,
        [ENDING_SYSCALL] = 1 << EVENT_SYSCALLS,
    };
    unsigned rare = shape & SHAPE_RARE ? 1U << counts_rare_event(shape) : 0;
    return 1U << EVENT_INSTRUCTIONS | (shape >> 4 & 3U) << EVENT_LOADS | rare | of_ending[ending];
}

/* The events of one run of some instructions. A path has at most a few hundred. */
struct counts_weight {
    uint16_t of[EVENT_COUNT];
};

/* The tables of those names. */
struct counts_code {
    const uint8_t *code;
    const struct counts_block *blocks;
    const struct counts_path *paths;
};

/* Of a block's instructions from `first` up to `end`. `code` is the CODE table. */
static inline struct counts_weight counts_weigh_block(const uint8_t *code, const struct counts_block *block,
                                                      unsigned first, unsigned end) {
    const uint8_t *shapes = code + block->code + block->size;
    struct counts_weight weight;
    unsigned of_ending = counts_instruction_events(0, end == block->instructions && end > first ? block->ending : 0);
#pragma GCC unroll 16
    for (int event = 0; event < EVENT_COUNT; event++) {
        weight.of[event] = of_ending >> event & 1;
    }
    weight.of[EVENT_INSTRUCTIONS] = end - first;
    for (unsigned i = first; i < end; i++) {
        weight.of[EVENT_LOADS] += (shapes[i] & SHAPE_LOAD) != 0;
        weight.of[EVENT_STORES] += (shapes[i] & SHAPE_STORE) != 0;
        if (shapes[i] & SHAPE_RARE) {
            weight.of[counts_rare_event(shapes[i])]++;
        }
    }
    return weight;
}

/* Fills `weights` for the paths from `first` up to `end`, each from the head of its trace. Earlier ones are filled. */
static inline void counts_weigh_paths(const struct counts_code *tables, struct counts_weight *weights, uint32_t first,
                                      uint32_t end) {
    for (uint32_t i = first; i < end; i++) {
        const struct counts_path *path = &tables->paths[i];
        const struct counts_block *block = &tables->blocks[path->block];
        weights[i] = counts_weigh_block(tables->code, block, 0, block->instructions);
        for (int event = 0; path->parent != COUNTS_NONE && event < EVENT_COUNT; event++) {
            weights[i].of[event] += weights[path->parent].of[event];
        }
    }
}

static inline void counts_add_runs(uint64_t *events, struct counts_weight weight, uint64_t runs) {
#pragma GCC unroll 16
    for (int event = 0; event < EVENT_COUNT; event++) {
        events[event] += weight.of[event] * runs;
    }
}

/* The same as counts_add_runs of the weight of a block's first `count` instructions, in less time. */
static inline void counts_add_block(uint64_t *events, const uint8_t *code, const struct counts_block *block,
                                    unsigned count, uint64_t runs) {
    const uint8_t *shapes = code + block->code + block->size;
    unsigned loads = 0, stores = 0;
    for (unsigned i = 0; i < count; i++) {
        loads += (shapes[i] & SHAPE_LOAD) != 0;
        stores += (shapes[i] & SHAPE_STORE) != 0;
        if (shapes[i] & SHAPE_RARE) {
            events[counts_rare_event(shapes[i])] += runs;
        }
    }
    events[EVENT_INSTRUCTIONS] += count * runs;
    events[EVENT_LOADS] += loads * runs;
    events[EVENT_STORES] += stores * runs;
    unsigned of_ending = counts_instruction_events(0, count == block->instructions && count != 0 ? block->ending : 0);
#pragma GCC unroll 16
    for (int event = EVENT_BRANCHES; event <= EVENT_SYSCALLS; event++) {
        events[event] += runs & -(uint64_t)(of_ending >> event & 1);
    }
}

/* Adds what `count` counters stand for: `rows` are their meanings, and `weights` those of all paths. */
static inline void counts_add_counters(uint64_t events[EVENT_LIMIT], const struct counts_code *tables,
                                       const struct counts_weight *weights, const struct counts_counter *rows,
                                       const uint64_t *amounts, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint64_t amount = amounts[i];
        if (amount == 0) {
            continue;
        }
        uint32_t whole = rows[i].path;
        const struct counts_block *block = &tables->blocks[tables->paths[whole].block];
        if (rows[i].event != COUNTS_RUNS) {
            events[rows[i].event] += amount;
            continue;
        }
        if (rows[i].instructions < block->instructions) {
            counts_add_runs(events, counts_weigh_block(tables->code, block, 0, rows[i].instructions), amount);
            whole = tables->paths[whole].parent;
        }
        if (whole != COUNTS_NONE) {
            counts_add_runs(events, weights[whole], amount);
        }
    }
}
