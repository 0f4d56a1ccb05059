/* The tree of calling contexts, in the CONTEXTS table. Each thread grows a tree of its own, so it adds to its rows
 * without a lock.
 *
 * Recursion must not grow the tree, nor falsify a figure of the call graph. So a call along an edge (caller, callee)
 * that is on the stack already leads to one context for that edge, below the latest edge that was new. The set of
 * edges above a context is then always that of the real stack, and inclusive costs by function and by edge are exact.
 *
 * Once the table has as many rows as the settings allow, only an edge that the thread has never taken gets another. */
#pragma once

#include "engine/ledger.h"
#include "engine/observe/functions.h"
#include "engine/observe/observer.h"
#include "engine/util/map.h"

/* How control reached another function. */
enum move {
    MOVE_CALL,
    MOVE_JUMP,   /* or by running on past the end of one */
    MOVE_RETURN, /* to somewhere that no known call came from */
    MOVE_LEAP,   /* the same by a jump, after loading rsp */
};

/* The first instruction that ran there. */
struct destination {
    uint32_t function;
    uint32_t block;
    uint8_t instruction;
    bool is_entry, is_stub;
};

/* All zero is an empty tree. */
struct tree {
    struct map moves; /* what tree_move has answered */
    struct map edges; /* the first context of each */
    struct map below; /* contexts by their anchor and their edge */
    struct map sums;  /* rows of CONTEXT_SUMS by context */
};

/* In the answer to a move: it counts as a call. */
#define CONTEXT_CALLED (UINT32_C(1) << 31)

static inline struct counts_context *context_row(uint32_t context) {
    return &LEDGER_ROWS(CONTEXTS, context)[context];
}

uint32_t context_function(uint32_t context);

uint32_t tree_learn_move(struct tree *tree, const struct batch *batch, uint64_t key, uint32_t from, enum move move,
                         const struct destination *to);

/* The context after a move from another, which is NONE at the start of a thread; perhaps with CONTEXT_CALLED. */
static inline uint32_t tree_move(struct tree *tree, const struct batch *batch, uint32_t from, enum move move,
                                 const struct destination *to) {
    uint64_t key = (uint64_t)to->function << 32 | (from + 1) << 3 | move << 1 | to->is_entry;
    uint32_t known = map_get(&tree->moves, key);
    return known != NONE ? known : tree_learn_move(tree, batch, key, from, move, to);
}

/* Where a context keeps amounts that have no lane, and what has overflowed its lanes. */
struct counts_context_sum *tree_sum(struct tree *tree, const struct batch *batch, uint32_t context);

/* Moves a context's lanes to its sum. */
void tree_carry(struct tree *tree, const struct batch *batch, uint32_t context);

/* In a forked child: keeps the trees, and forgets what the parent counted in them. The caller holds the lock. */
void contexts_clear_counts(void);
