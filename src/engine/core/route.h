/* Routes: what a record in the log stands for. A route is a path up to some instruction of its last block, which is
 * just what a counter of runs stands for, so it goes by that counter's number.
 *
 * The translator and the readers of the log must agree on which values a record holds, and in what order. Both work it
 * out by walking the route's instructions with a `struct layout`. Callers hold the engine's lock. */
#pragma once

#include "engine/arch/emit.h"
#include "engine/record/path.h"

/* Where a record has a register's value. One that has only moved by a constant is not logged again. */
struct source {
    uint32_t index;
    int32_t offset;
};

static inline uint64_t record_value(const struct log_record *record, struct source source) {
    return record->values[source.index] + source.offset;
}

/* What to log at one instruction. */
struct wants {
    register_set before, after;                   /* there is no `after` for a branch or an emulated instruction */
    struct logged_vector vectors[LOGGED_VECTORS]; /* logged before it; only registers that it uses itself */
};

/* How often a FORM_ITERATED did its work. The register that says so is always logged. */
struct iterations {
    struct source before, after;
    uint64_t mask;
    uint32_t counter; /* of its EVENT_REP_ITERATIONS */
};

static inline uint64_t record_iterations(const struct log_record *record, const struct iterations *iterations) {
    return (record_value(record, iterations->before) - record_value(record, iterations->after)) & iterations->mask;
}

/* One instruction of a route. Only the sources that were wanted are set. */
struct step {
    struct instruction instruction;
    uint32_t block;
    uint8_t index;  /* in the block */
    uint8_t ending; /* ENDING_PLAIN for all but a block's last */
    bool completed; /* false only for a last step that was cut short: its iterations count, but it does not */
    struct source before[MAX_REGISTERS], after[MAX_REGISTERS];
    uint32_t vectors[LOGGED_VECTORS]; /* the index of each one's first word among the values */
    struct iterations iterations;     /* of a FORM_ITERATED */
};

/* At least one step, and at most MAX_PATH_INSTRUCTIONS. */
struct route {
    uint32_t counter;
    unsigned length;
    const struct step *steps;
    uint32_t words; /* of values in its records */
};

/* Good until the next call. */
struct route route_of(uint32_t counter);

/* All that the tools want, together. */
struct wants route_wants(const struct instruction *instruction);

/* At the start of a route, `words`, `known` and `owed` are 0. */
struct layout {
    uint32_t words;
    register_set known; /* whose present value follows from `sources` */
    register_set owed;  /* wanted after the instruction before */
    struct source sources[MAX_REGISTERS];
};

/* Returns what must be logged just before the route's next instruction; or, with NULL, after its last. */
struct log_values layout_advance(struct layout *layout, const struct instruction *instruction);
