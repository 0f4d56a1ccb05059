#include "engine/tools/calls/contexts.h"

#include "engine/jit/state.h"
#include "engine/record/collector.h"

#include <string.h>

/* Tail calls beyond this many in one frame are folded like recursion. An interpreter whose handlers jump to each other
 * would otherwise get a context for each sequence of opcodes. */
enum { MOST_JUMPS = 4 };

enum { MOVES_PER_CONTEXT = 4, LEAST_MOVES = 1 << 16 };

/* What the engine knows of a context besides its row. */
struct node {
    uint32_t edge;   /* the first context with the same function, parent's function and arrival */
    uint32_t anchor; /* the nearest one, going up from itself, whose edge was not on the stack yet */
    uint32_t outer;  /* its parent's anchor */
    uint8_t jumps;   /* since the last call */
    bool is_stub;
};

static struct array nodes;
static uint32_t kept; /* of them, by the last pruning */

static struct node *node_at(uint32_t context) {
    return (struct node *)nodes.rows + context;
}

uint32_t context_function(uint32_t context) {
    return context != NONE ? context_row(context)->function : 0;
}

static uint32_t anchor_of(uint32_t context) {
    return context != NONE ? node_at(context)->anchor : NONE;
}

static bool is_on_stack(uint32_t edge, uint32_t anchor) {
    while (anchor != NONE && node_at(anchor)->edge != edge) {
        anchor = node_at(anchor)->outer;
    }
    return anchor != NONE;
}

static uint64_t pair(uint32_t first, uint32_t second) {
    return (uint64_t)first << 32 | second;
}

static uint32_t add_context(const struct batch *batch, struct counts_context row, struct node node, bool is_anchor) {
    batch_lock(batch);
    uint32_t context = ledger_append(TABLE_CONTEXTS, &row, 1);
    node.edge = node.edge != NONE ? node.edge : context;
    node.anchor = is_anchor ? context : node.outer;
    *ARRAY_PUSH(&nodes, struct node) = node;
    batch_unlock(batch);
    return context;
}

/* An anchor's own edge leads back to it. */
static uint32_t context_below(const struct tree *tree, uint32_t anchor, uint32_t edge) {
    return anchor != NONE && node_at(anchor)->edge == edge ? anchor : map_get(&tree->below, pair(anchor, edge));
}

/* The context like `first` that another site leads to. If `first` is the anchor `outer` itself, the call is recursive.
 */
static uint32_t sibling(struct tree *tree, const struct batch *batch, uint32_t first, uint32_t outer, uint32_t site) {
    enum { RECURSIVE_SHIFT = 31 };
    uint64_t key = pair(first | (uint32_t)(first == outer) << RECURSIVE_SHIFT, site);
    uint32_t context = map_get(&tree->siblings, key);
    if (context == NONE) {
        const struct counts_context *like = context_row(first);
        struct counts_context row = {like->parent, like->function, like->block, site, like->instruction, like->arrival};
        struct node node = *node_at(first);
        node.outer = outer;
        context = add_context(batch, row, node, node.anchor == first && first != outer);
        *map_place(&tree->siblings, key) = context;
    }
    return context;
}

static uint32_t descend(struct tree *tree, const struct batch *batch, uint32_t parent, uint32_t site,
                        enum counts_arrival arrival, const struct destination *to) {
    enum { ARRIVAL_SHIFT = 29 }; /* above the number of any function or block */
    uint32_t *edge = map_place(&tree->edges, pair(context_function(parent), to->function ^ arrival << ARRIVAL_SHIFT));
    struct node node = {*edge, .outer = anchor_of(parent), .is_stub = to->is_stub};
    if (parent != NONE && arrival != ARRIVAL_CALL) {
        node.jumps = node_at(parent)->jumps + (node_at(parent)->jumps <= MOST_JUMPS);
    }
    uint32_t context = *edge != NONE ? context_below(tree, node.outer, *edge) : NONE;
    if (context == NONE) {
        bool is_anchor = node.jumps <= MOST_JUMPS && (*edge == NONE || !is_on_stack(*edge, node.outer));
        struct counts_context row = {parent, to->function, to->block, site, to->instruction, .arrival = arrival};
        context = add_context(batch, row, node, is_anchor);
        *edge = node_at(context)->edge;
        *map_place(&tree->below, pair(node.outer, *edge)) = context;
    } else if (context_row(context)->site != site) {
        context = sibling(tree, batch, context, node.outer, site);
    }
    return context;
}

uint32_t tree_adopt(struct tree *tree, const struct batch *batch, uint32_t context) {
    uint32_t own = context != NONE ? map_get(&tree->adopted, context) : NONE;
    if (context != NONE && own == NONE) {
        const struct counts_context *row = context_row(context);
        struct destination to = {row->function, row->block, .instruction = row->instruction,
                                 .is_stub = node_at(context)->is_stub};
        own = descend(tree, batch, tree_adopt(tree, batch, row->parent), row->site, row->arrival, &to);
        *map_place(&tree->adopted, context) = own;
    }
    return own;
}

/* The nearest context of that function from `context` upward, or NONE. */
static uint32_t find_above(uint32_t context, uint32_t function, bool in_same_frame) {
    while (context != NONE && context_function(context) != function) {
        bool leaves_frame = context_row(context)->arrival == ARRIVAL_CALL;
        context = in_same_frame && leaves_frame ? NONE : context_row(context)->parent;
    }
    return context;
}

static uint32_t root_of(uint32_t context) {
    while (context_row(context)->parent != NONE) {
        context = context_row(context)->parent;
    }
    return context;
}

static uint32_t jump(struct tree *tree, const struct batch *batch, uint32_t from, uint32_t site,
                     const struct destination *to) {
    const struct counts_context *row = context_row(from);
    if (node_at(from)->is_stub) {
        return descend(tree, batch, row->parent, row->site, row->arrival, to) | CONTEXT_CALLED;
    }
    if (row->function & to->function & FUNCTION_UNBOUNDED) {
        uint32_t entered = row->arrival == ARRIVAL_BLOCK ? row->parent : from;
        return context_function(entered) == to->function ? entered
                                                         : descend(tree, batch, entered, NONE, ARRIVAL_BLOCK, to);
    }
    uint32_t resumed = to->is_entry ? NONE : find_above(from, to->function, true);
    return resumed != NONE ? resumed : descend(tree, batch, from, site, ARRIVAL_JUMP, to) | CONTEXT_CALLED;
}

static uint32_t work_out_move(struct tree *tree, const struct batch *batch, uint32_t from, uint32_t site,
                              enum move move, const struct destination *to) {
    if (move == MOVE_CALL || from == NONE) {
        return descend(tree, batch, from, site, ARRIVAL_CALL, to) | CONTEXT_CALLED;
    }
    if (move == MOVE_JUMP || to->is_entry) {
        return jump(tree, batch, from, site, to);
    }
    uint32_t above = find_above(context_row(from)->parent, to->function, false);
    if (above != NONE) {
        return above;
    }
    /* The frame was made where it could not be followed, as on a stack that was copied. */
    return move == MOVE_RETURN ? descend(tree, batch, root_of(from), NONE, ARRIVAL_JUMP, to)
                               : jump(tree, batch, from, site, to);
}

static uint32_t target_of(struct tree *tree, uint32_t site, uint32_t function) {
    if (!ledger.settings.call_sites) {
        return function;
    }
    uint32_t *target = map_place(&tree->targets, pair(function, site));
    return *target = *target != NONE ? *target : tree->targets.count;
}

uint32_t tree_look_up_move(struct tree *tree, const struct batch *batch, uint32_t from, uint32_t site, enum move move,
                           const struct destination *to) {
    struct map *moves = &tree->moves;
    if (moves->count > LEAST_MOVES + (uint64_t)ledger.settings.max_contexts * MOVES_PER_CONTEXT) {
        map_empty(moves);
    }
    uint32_t *answer = map_place(moves, move_key(from, move, target_of(tree, site, to->function), to));
    if (*answer == NONE) {
        *answer = work_out_move(tree, batch, from, site, move, to);
    }
    *recent_move(tree, from, site, to) = (struct recent_move){move_key(from, move, to->function, to), site, *answer};
    return *answer;
}

struct counts_context_sum *tree_sum(struct tree *tree, const struct batch *batch, uint32_t context) {
    uint32_t *row = map_place(&tree->sums, context);
    if (*row == NONE) {
        batch_lock(batch);
        *row = ledger_append(TABLE_CONTEXT_SUMS, &(struct counts_context_sum){.context = context}, 1);
        batch_unlock(batch);
    }
    return &LEDGER_ROWS(CONTEXT_SUMS, context_sum)[*row];
}

void tree_carry(struct tree *tree, const struct batch *batch, uint32_t context) {
    struct counts_context_sum *sum = tree_sum(tree, batch, context);
    struct counts_context *row = context_row(context);
    sum->entries += counts_unpack_events(sum->events, row->packed);
    row->packed[0] = row->packed[1] = 0;
}

/* ---- Pruning ---- */

struct pruned {
    uint32_t parent, site;
    uint32_t renewed, child; /* its new number, or NONE; and on the way down to one that is kept */
    struct destination to;
    uint8_t arrival;
};

/* A JIT may name its code only as it exits, and the collector needs the names. */
bool contexts_need_pruning(void) {
    uint64_t most = ledger.settings.max_contexts, room = jit.renewal.generated != 0 ? most * 5 : most / 5 * 2;
    return nodes.count >= room && nodes.count / 2 >= kept;
}

bool pruning_begin(struct pruning *pruning) {
    if (ledger_is_being_copied() || !collector_fold()) {
        kept = ledger_is_being_copied() ? kept : nodes.count;
        return false;
    }
    *pruning = (struct pruning){allocate_pages(nodes.count * sizeof *pruning->old), nodes.count};
    for (uint32_t i = 0; i < nodes.count; i++) {
        const struct counts_context *row = context_row(i);
        struct destination to = {row->function, row->block, .instruction = row->instruction,
                                 .is_stub = node_at(i)->is_stub};
        pruning->old[i] = (struct pruned){row->parent, row->site, NONE, .to = to, row->arrival};
    }
    ledger_cut(TABLE_CONTEXT_SUMS);
    ledger_cut(TABLE_CONTEXTS);
    __atomic_store_n(&ledger.header->renewal, 0, __ATOMIC_RELEASE);
    nodes.count = 0;
    return true;
}

void tree_empty(struct tree *tree) {
    struct map *maps[] = {&tree->moves, &tree->edges, &tree->below, &tree->siblings, &tree->adopted, &tree->sums};
    if (tree->edges.count != 0) {
        memset(tree->recent, 0, sizeof tree->recent);
    }
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        map_empty(maps[i]);
    }
}

uint32_t pruning_keep(const struct pruning *pruning, struct tree *tree, uint32_t context) {
    struct pruned *old = pruning->old;
    uint32_t top = NONE, above = context < pruning->count ? context : NONE;
    for (; above != NONE && old[above].renewed == NONE; above = old[above].parent) {
        old[above].child = top;
        top = above;
    }
    uint32_t renewed = above != NONE ? old[above].renewed : NONE;
    for (; top != NONE; top = old[top].child) {
        renewed = old[top].renewed =
            descend(tree, &(struct batch){.locked = true}, renewed, old[top].site, old[top].arrival, &old[top].to);
    }
    return renewed;
}

void pruning_end(const struct pruning *pruning) {
    free_pages(pruning->old, pruning->count * sizeof *pruning->old);
    kept = nodes.count;
}

void contexts_clear_counts(void) {
    for (uint32_t context = 0; context < nodes.count; context++) {
        struct counts_context *row = context_row(context);
        row->packed[0] = row->packed[1] = 0;
    }
    struct counts_context_sum *sums = LEDGER_ROWS(CONTEXT_SUMS, context_sum);
    for (uint32_t i = 0; i < ledger.tables[TABLE_CONTEXT_SUMS].count; i++) {
        sums[i] = (struct counts_context_sum){.context = sums[i].context};
    }
}
