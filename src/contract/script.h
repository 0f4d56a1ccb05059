/* `--script`: what each function and line of the script cost. probes.h is how the engine learns that. */
#pragma once

#include "contract/base.h"
#include "contract/events.h"

enum { SCRIPT_PATTERNS = 32 };

struct counts_script_settings {
    uint32_t is_on;
    uint32_t is_unasked; /* so it must not change or fail a run: JITs and unknown interpreters are left alone */
    char folder[256];    /* the collector's, for the files in which JITs name their code */
    char only_in[1020];  /* a list of patterns for the names of functions, up to an empty one */
};

struct counts_script_function {
    struct counts_text name;
    struct counts_text file;  /* absolute, or in angle brackets if it is no file */
    struct counts_text lines; /* 32-bit numbers, not aligned: those that have code, each once; 0 is unknown */
    uint32_t first_line;
    uint32_t patterns; /* the set of those in `only_in` that match it */
};

/* Each thread has a tree of its script's functions. With `--calls` it has a second one, in which they are mixed with
 * native functions. Both hold all that it ran. In a JIT's process the second is always there, and has a native root. */
enum counts_script_kind { CONTEXT_SCRIPT, CONTEXT_MIXED_SCRIPT, CONTEXT_MIXED_NATIVE };

/* A function as reached from one line of another context. Recursion is folded as in the CONTEXTS table. */
struct counts_script_context {
    uint64_t calls;
    uint32_t parent;     /* an earlier row; COUNTS_NONE for a root, which is what ran outside all functions */
    uint32_t function;   /* a row of SCRIPT_FUNCTIONS, or of BLOCKS for a native one; COUNTS_NONE for a root */
    uint32_t site;       /* which of the parent's cells made the call */
    uint32_t first_cell; /* a CONTEXT_SCRIPT has one for each of its function's lines; roots and others have one */
    uint16_t offset;     /* of a native function's start, in that block */
    uint8_t kind;
    uint8_t unused[5];
};

/* What a line cost in one context: these events, of 16 bits each, and its rows of SCRIPT_AMOUNTS. */
struct counts_script_cell {
    uint64_t packed[2];
};

/* The first is the commonest, so that its top bit says when any might overflow. */
static const uint8_t counts_cell_events[] = {
    EVENT_INSTRUCTIONS,         EVENT_LOADS, EVENT_STORES,  EVENT_BRANCHES,
    EVENT_CONDITIONAL_BRANCHES, EVENT_CALLS, EVENT_RETURNS, EVENT_INDIRECT_BRANCHES,
};

enum { CELL_BITS = 16, CELL_FIELDS = 4 /* in a word */, CELL_HALF_FULL = 1 << (CELL_BITS - 1) };

static inline uint64_t counts_cell_field(const struct counts_script_cell *cell, unsigned field) {
    return cell->packed[field / CELL_FIELDS] >> field % CELL_FIELDS * CELL_BITS & UINT16_MAX;
}

struct counts_script_amount {
    uint32_t cell, event;
    uint64_t amount;
};
