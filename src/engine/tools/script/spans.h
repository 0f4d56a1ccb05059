/* Routes, cut into spans that each belong to one line. A span starts at a probe, and all its cost is the line's that
 * the probe shows. Callers hold the engine's lock. */
#pragma once

#include "contract/probes.h"
#include "engine/tools/script/jits.h"
#include "engine/tools/script/tree.h"

/* What a span starts with, besides the roles of probes. */
enum { START_LEAP = PROBE_ROLE_COUNT /* the stack pointer has been loaded, as by longjmp */, START_PLAIN };

enum span_end { END_PLAIN, END_CALL, END_RETURN };

/* What few spans have, or only some options need. */
struct span_detail {
    uint16_t end_step; /* of the route */
    /* An instruction with an event that cells lack ends its span. This is that event, or EVENT_LIMIT. */
    uint8_t event;
    struct iterations iterations; /* for EVENT_REP_ITERATIONS */

    /* With --only-in a span is a block, or the start of one, which this counts. */
    uint32_t counter;

    /* With mixed stacks it lies in one native function. */
    struct callee function;
    uint8_t generated; /* what code that is, in a JIT_ON_OWN_STACKS */
    uint8_t end;
    struct source stack; /* the stack pointer at the start of the function that its end calls or leaves */
};

struct span {
    cell_t cost;
    /* The counter and the frame. A fetch has its base and index here, and the rest have only the stack pointer. */
    struct source first, second;
    uint8_t start;
    uint8_t runtime;
    uint8_t scale; /* of a fetch's index; 0 if it has none */
    bool has_event, is_last;
    uint32_t detail;
};

void probes_add(uint32_t mapping, uint64_t address, union counts_probe probe);

void probes_want(const struct instruction *instruction, struct wants *wants);

/* Returns the first, which has neither a probe nor an event unless stacks are mixed. The others follow it in memory. */
const void *probes_cut_route(const struct route *route);

/* Needs no lock. */
const struct span_detail *span_detail(const struct span *span);

static inline bool mixes_stacks(void) {
    return ledger.settings.max_contexts != 0 || running_jit != NO_JIT;
}
