/* One thread's calling contexts, and the cells that hold their costs. It adds to those without a lock.
 *
 * Recursion is folded as by the tool `calls`: a call along an edge (caller, callee) that is on the stack already leads
 * to one context for that edge and line, below the latest edge that was new. So the tree is finite, and inclusive costs
 * by function and by edge are exact.
 *
 * Generated code has no bounds here, so each of its blocks is a function, and one recursive function would have a
 * context for each order of its calls. So all edges to such a block count as one, and stacks with the same set of edges
 * share what they call. Inclusive costs by function stay exact. */
#pragma once

#include "engine/core/batch.h"
#include "engine/record/ledger.h"

typedef struct counts_script_cell cell_t;

enum { RECENT_CALLS = 1 << 12 };

/* What is called. */
struct callee {
    uint32_t key; /* tells it from all others, of any kind */
    uint32_t function, cells;
    uint16_t offset;
    uint8_t kind;
    bool is_tail_call, is_generated;
};

/* All zero is an empty tree. A later thread goes on with it. */
struct tree {
    struct recent_call {
        const cell_t *site;
        uint32_t key, context;
    } recent[RECENT_CALLS];
    struct recent_amount {
        const cell_t *cell;
        uint32_t event, row;
    } recent_amounts[RECENT_CALLS];
    struct map edges, arcs;                   /* numbers for pairs of functions, and for those with a line */
    struct map below;                         /* contexts, by their anchor and their arc */
    struct map by_edges;                      /* anchors in generated code, by their set of edges */
    struct map latest;                        /* by arc */
    struct map adopted;                       /* its own contexts, by those of other trees */
    uint32_t roots[CONTEXT_MIXED_NATIVE + 1]; /* by kind */
    struct map amounts;                       /* rows by cell and event */
};

static inline struct counts_script_context *context_row(uint32_t context) {
    return &LEDGER_ROWS(SCRIPT_CONTEXTS, script_context)[context];
}

static inline cell_t *context_cells(uint32_t context) {
    return &LEDGER_ROWS(SCRIPT_CELLS, script_cell)[context_row(context)->first_cell];
}

/* The caller holds the engine's lock. */
uint32_t tree_add_root(struct tree *tree, enum counts_script_kind kind);

uint32_t tree_look_up(struct tree *tree, const struct batch *batch, uint32_t parent, const cell_t *site,
                      struct callee callee);

/* The context for a call from that cell of `parent`. */
static inline uint32_t tree_descend(struct tree *tree, const struct batch *batch, uint32_t parent, const cell_t *site,
                                    struct callee callee) {
    uint32_t key = callee.key << 1 | callee.is_tail_call;
    struct recent_call *recent = &tree->recent[((uintptr_t)site / sizeof *site + key * 61) % RECENT_CALLS];
    if (__builtin_expect(recent->site != site || recent->key != key, false)) {
        *recent = (struct recent_call){site, key, tree_look_up(tree, batch, parent, site, callee)};
    }
    return recent->context;
}

/* The context that is reached in the same way as one of another thread's. */
uint32_t tree_borrow(struct tree *tree, const struct batch *batch, uint32_t context);

void tree_add_amount(struct tree *tree, const struct batch *batch, const cell_t *cell, unsigned event, uint64_t amount);

/* Moves a cell's events to its amounts. */
__attribute__((cold)) void tree_empty_cell(struct tree *tree, const struct batch *batch, cell_t *cell);

static inline void tree_charge(struct tree *tree, const struct batch *batch, cell_t *cell, const cell_t *cost) {
    uint64_t first = cell->packed[0] + cost->packed[0];
    cell->packed[0] = first;
    cell->packed[1] += cost->packed[1];
    if (__builtin_expect(first & CELL_HALF_FULL, false)) {
        tree_empty_cell(tree, batch, cell);
    }
}

/* In a forked child: keeps the trees, and forgets what the parent counted in them. The caller holds the lock. */
void trees_clear_counts(void);
