/* The tree of calling contexts, in the CONTEXTS table. Each thread grows a tree of its own, so it adds to its rows
 * without a lock.
 *
 * Recursion must not grow the tree, nor falsify a figure of the call graph. So a call along an edge (caller, callee)
 * that is on the stack already leads to one context for that edge, below the latest edge that was new. The set of
 * edges above a context is then always that of the real stack, and inclusive costs by function and by edge are exact.
 *
 * With call sites, a context has a sibling for each further site that takes its edge. Sites play no part in folding
 * recursion, so the tree of functions is the same with them as without.
 *
 * Once the table is full, the collector folds it, and all trees start over with only
 * the contexts that frames refer to. */
#pragma once

#include "engine/core/batch.h"
#include "engine/jit/functions.h"
#include "engine/record/ledger.h"
#include "engine/runtime/map.h"

/* How control reached another function. */
enum move {
    MOVE_CALL,
    MOVE_JUMP,   /* or by running on past the end of one */
    MOVE_RETURN, /* to somewhere that no known call came from */
    MOVE_LEAP,   /* the same by a jump, after loading the stack pointer */
};

/* The first instruction that ran there. */
struct destination {
    uint32_t function;
    uint32_t block;
    uint16_t hash; /* of the function */
    uint8_t instruction;
    bool is_entry : 1, is_stub : 1;
};

enum { RECENT_MOVES = 1 << 14 };

/* All zero is an empty tree. */
struct tree {
    struct recent_move {
        uint64_t key;
        uint32_t site, answer;
    } recent[RECENT_MOVES];
    struct map moves;    /* what tree_move has answered */
    struct map targets;  /* a number for each pair of a site and a function */
    struct map edges;    /* the first context of each */
    struct map below;    /* contexts by their anchor and their edge */
    struct map siblings; /* by one of those and a site */
    struct map adopted;  /* its own contexts, by those of other trees */
    struct map sums;     /* rows of CONTEXT_SUMS by context */
};

/* In the answer to a move: it counts as a call. */
#define CONTEXT_CALLED (UINT32_C(1) << 31)

static inline struct counts_context *context_row(uint32_t context) {
    return &LEDGER_ROWS(CONTEXTS, context)[context];
}

uint32_t context_function(uint32_t context);

static inline uint64_t move_key(uint32_t from, enum move move, uint32_t target, const struct destination *to) {
    return (uint64_t)target << 32 | (from + 1) << 3 | move << 1 | to->is_entry;
}

/* Every call waits for this, so it takes one addition once `from` is known. */
static inline struct recent_move *recent_move(struct tree *tree, uint32_t from, uint32_t site,
                                              const struct destination *to) {
    return &tree->recent[(from + (site + to->hash)) % RECENT_MOVES];
}

uint32_t tree_look_up_move(struct tree *tree, const struct batch *batch, uint32_t from, uint32_t site, enum move move,
                           const struct destination *to);

/* The context after a move from another, which is NONE at the start of a thread; perhaps with CONTEXT_CALLED. */
static inline uint32_t tree_move(struct tree *tree, const struct batch *batch, uint32_t from, uint32_t site,
                                 enum move move, const struct destination *to) {
    const struct recent_move *recent = recent_move(tree, from, site, to);
    return __builtin_expect(recent->key == move_key(from, move, to->function, to) && recent->site == site, true)
               ? recent->answer
               : tree_look_up_move(tree, batch, from, site, move, to);
}

/* The context that is reached in the same way as one of another thread's, or NONE for NONE. */
uint32_t tree_adopt(struct tree *tree, const struct batch *batch, uint32_t context);

/* Where a context keeps amounts that have no field, and what has overflowed its fields. */
struct counts_context_sum *tree_sum(struct tree *tree, const struct batch *batch, uint32_t context);

/* Moves a context's packed events to its sum. */
void tree_carry(struct tree *tree, const struct batch *batch, uint32_t context);

/* The trees of one table, on their way to the next. All of this needs the lock, and that no thread reads its log. */
struct pruning {
    struct pruned *old;
    uint32_t count;
};

bool contexts_need_pruning(void);

/* Has the collector fold the table, and empties it. False if that cannot be done now. */
bool pruning_begin(struct pruning *pruning);
/* Comes for each tree before its first pruning_keep. */
void tree_empty(struct tree *tree);
/* The new number of one of the tree's contexts, or NONE for NONE. */
uint32_t pruning_keep(const struct pruning *pruning, struct tree *tree, uint32_t context);
void pruning_end(const struct pruning *pruning);

/* In a forked child: keeps the trees, and forgets what the parent counted in them. The caller holds the lock. */
void contexts_clear_counts(void);
