/* Spans: the parts of a route that each lie in one function, with what Valgrind would count for them. */
#pragma once

#include "engine/core/batch.h"
#include "engine/record/ledger.h"

enum span_end { END_PLAIN, END_CALL, END_RETURN, END_INDIRECT_JUMP, END_ITERATED };

enum piece_branch {
    BRANCH_NONE,
    BRANCH_NOT_TAKEN,
    BRANCH_TAKEN,
    /* These end a span, and the next one shows where they led. */
    BRANCH_CONDITIONAL,
    BRANCH_INDIRECT,
};

/* Instructions in a row of one block. */
struct piece {
    uint32_t step; /* the first, as a row of STEPS */
    uint8_t steps;
    uint8_t branch;   /* what the last is */
    uint16_t address; /* the low bits of the last's */
};

/* All code whose bounds are not known is one function to jump about in, but each of its blocks is one to call. */
enum { NO_BOUNDS };

struct span {
    uint32_t function;
    uint32_t number; /* among all spans */
    uint16_t events[CG_STATIC_COUNT];
    uint8_t end;
    uint8_t flags; /* the function's BOUND_*, as they apply at its first instruction */
    bool is_last;
    uint8_t piece_count;
    /* Of the stack pointer before its last instruction. For END_ITERATED, `index` is a row of `spans.repeats`. */
    struct source source;
    uint32_t callee;                /* what a call to it calls */
    uint32_t first_step, last_step; /* rows of STEPS */
    uint32_t first_piece;
    uint16_t from, to; /* its steps in the route */
    uint64_t address, end_address;
};

/* What each iteration of a FORM_ITERATED adds. */
struct repeat {
    struct iterations iterations;
    uint8_t reads, writes;
    bool is_completed;
};

/* The engine's lock guards this, but rows that exist never change. */
extern struct spans {
    struct array pieces, repeats;
    struct array steps_of_blocks; /* one more than the first row of STEPS, or 0 */
    struct map functions;         /* numbers them from 1, without gaps */
    uint32_t count;
} spans;

static inline const struct piece *span_pieces(const struct span *span) {
    return ARRAY_AT(&spans.pieces, struct piece, span->first_piece);
}

void spans_want(const struct instruction *instruction, struct wants *wants);

/* Returns the route's first span. The others follow it. */
const void *spans_prepare(const struct route *route);
