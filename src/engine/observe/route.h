/* Which values a record holds, and in what order. The translator and the readers of the log work that out alike, by
 * walking the path's instructions with a `struct layout`. Callers hold the engine's lock. */
#pragma once

#include "engine/observe/observer.h"

/* All zero at the start of a path. */
struct layout {
    uint32_t words;
    uint16_t known; /* registers whose present value follows from `sources` */
    struct source sources[REG_COUNT];
};

/* All that the observers want, together. */
struct wants route_wants(const struct instruction *instruction);

/* Gives each of these registers a source. Returns those that need a new word. */
unsigned layout_add_registers(struct layout *layout, unsigned registers);

/* Returns the index of its first word. */
uint32_t layout_add_vector(struct layout *layout, struct wanted_vector vector);

/* Accounts for what the instruction does to registers. */
void layout_pass(struct layout *layout, const struct instruction *instruction);

static inline uint32_t layout_record_size(const struct layout *layout) {
    return sizeof(struct record) + layout->words * sizeof(uint64_t);
}

/* The route of a counter, good until the next call, and the layout at its end. */
struct route route_of(uint32_t counter, struct layout *layout);
