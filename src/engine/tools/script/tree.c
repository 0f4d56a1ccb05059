#include "engine/tools/script/tree.h"

#include <string.h>

/* Tail calls beyond this many in one frame are folded like recursion, or a state machine would get a context for each
 * order of its states. */
enum { MOST_TAIL_CALLS = 4 };

enum { MOST_CELLS = 1 << 24, MOST_CONTEXTS = 1 << 22 };

/* What the engine knows of a context besides its row. */
struct node {
    uint32_t key;    /* its callee's */
    uint32_t edge;   /* that led to it */
    uint32_t anchor; /* the nearest context, going up from itself, whose edge was not on the stack yet */
    uint32_t outer;  /* its parent's anchor */
    uint32_t cells;
    uint32_t owner; /* the key of the nearest generated code, which pays for it and so is part of its arc; or 0 */
    uint8_t tail_calls;
    uint64_t edges; /* a hash of the set of those on its stack */
};

static struct array nodes;

static const struct node *node_at(uint32_t context) {
    return ARRAY_AT(&nodes, struct node, context);
}

static uint64_t pair(uint32_t first, uint32_t second) {
    return (uint64_t)first << 32 | second;
}

static uint32_t number_of(struct map *numbers, uint64_t key) {
    uint32_t *number = map_place(numbers, key);
    return *number = *number != NONE ? *number : numbers->count;
}

static uint32_t add_context(struct counts_script_context row, struct node node, uint32_t cells) {
    static const cell_t empty[64];
    row.first_cell = ledger.tables[TABLE_SCRIPT_CELLS].count;
    for (uint32_t step = 0; cells > 0; cells -= step) {
        step = cells < COUNT_OF(empty) ? cells : COUNT_OF(empty);
        ledger_append(TABLE_SCRIPT_CELLS, empty, step);
    }
    node.anchor = node.anchor != NONE ? node.anchor : nodes.count;
    *ARRAY_PUSH(&nodes, struct node) = node;
    return ledger_append(TABLE_SCRIPT_CONTEXTS, &row, 1);
}

uint32_t tree_add_root(struct tree *tree, enum counts_script_kind kind) {
    return tree->roots[kind] =
               add_context((struct counts_script_context){.parent = NONE, .function = NONE, .kind = kind},
                           (struct node){NONE - 1 - kind, NONE, NONE, NONE}, 1);
}

static bool is_on_stack(uint32_t edge, uint32_t anchor) {
    while (anchor != NONE && node_at(anchor)->edge != edge) {
        anchor = node_at(anchor)->outer;
    }
    return anchor != NONE;
}

static bool has_room(void) {
    static bool warned;
    bool is_full = nodes.count >= MOST_CONTEXTS || ledger.tables[TABLE_SCRIPT_CELLS].count >= MOST_CELLS;
    if (is_full) {
        ledger_warn_once(&warned, "a script had too many calling contexts, and later ones were merged into earlier "
                                  "ones: call counts and own costs are exact, but inclusive costs are not");
    }
    return !is_full;
}

uint32_t tree_look_up(struct tree *tree, const struct batch *batch, uint32_t parent, const cell_t *site,
                      struct callee callee) {
    const struct node *above = node_at(parent);
    uint32_t line = site - context_cells(parent);
    uint32_t edge = number_of(&tree->edges, pair(above->key, callee.key << 1 | (context_row(parent)->kind != 0)));
    uint32_t arc = number_of(&tree->arcs, pair(edge, line + above->owner));
    uint32_t context = map_get(&tree->below, pair(above->anchor, arc));
    if (context != NONE) {
        return context;
    }
    struct node node = {callee.key,    edge,         NONE,
                        above->anchor, callee.cells, callee.is_generated ? callee.key : above->owner};
    node.tail_calls = callee.is_tail_call ? above->tail_calls + (above->tail_calls <= MOST_TAIL_CALLS) : 0;
    node.edge = callee.is_generated ? number_of(&tree->edges, pair(NONE, callee.key)) : edge;
    node.edges = above->edges;
    if (node.tail_calls > MOST_TAIL_CALLS || is_on_stack(node.edge, above->anchor)) {
        node.anchor = above->anchor;
    } else {
        node.edges += hash_bytes(0, &node.edge, sizeof node.edge);
        node.anchor = callee.is_generated ? map_get(&tree->by_edges, node.edges >> 1) : NONE;
    }
    uint32_t *latest = map_place(&tree->latest, arc);
    batch_lock(batch);
    if (has_room() || *latest == NONE) {
        struct counts_script_context row = {0, parent, callee.function, line, 0, callee.offset, callee.kind};
        *latest = add_context(row, node, callee.cells);
        *map_place(&tree->below, pair(above->anchor, arc)) = *latest;
        if (node.anchor == NONE) { /* so that plain recursion stays there */
            *map_place(&tree->below, pair(*latest, arc)) = *latest;
        }
        if (node.anchor == NONE && callee.is_generated) {
            *map_place(&tree->by_edges, node.edges >> 1) = *latest;
        }
    }
    batch_unlock(batch);
    return *latest;
}

uint32_t tree_borrow(struct tree *tree, const struct batch *batch, uint32_t context) {
    const struct counts_script_context *row = context_row(context);
    uint32_t own = row->parent != NONE ? map_get(&tree->adopted, context) : tree->roots[row->kind];
    if (own == NONE) {
        const struct node *node = node_at(context);
        uint32_t parent = tree_borrow(tree, batch, row->parent);
        struct callee callee = {node->key, row->function, node->cells, row->offset, row->kind, node->tail_calls != 0};
        own = tree_look_up(tree, batch, parent, context_cells(parent) + row->site, callee);
        *map_place(&tree->adopted, context) = own;
    }
    return own;
}

static __attribute__((noinline)) uint32_t find_amount(struct tree *tree, const struct batch *batch, const cell_t *cell,
                                                      unsigned event) {
    uint32_t index = cell - LEDGER_ROWS(SCRIPT_CELLS, script_cell);
    uint32_t *row = map_place(&tree->amounts, pair(index, event));
    if (*row == NONE) {
        batch_lock(batch);
        *row = ledger_append(TABLE_SCRIPT_AMOUNTS, &(struct counts_script_amount){index, event}, 1);
        batch_unlock(batch);
    }
    return *row;
}

void tree_add_amount(struct tree *tree, const struct batch *batch, const cell_t *cell, unsigned event,
                     uint64_t amount) {
    if (amount == 0) {
        return;
    }
    struct recent_amount *recent = &tree->recent_amounts[((uintptr_t)cell / sizeof *cell * 37 + event) % RECENT_CALLS];
    if (recent->cell != cell || recent->event != event) {
        *recent = (struct recent_amount){cell, event, find_amount(tree, batch, cell, event)};
    }
    LEDGER_ROWS(SCRIPT_AMOUNTS, script_amount)[recent->row].amount += amount;
}

void tree_empty_cell(struct tree *tree, const struct batch *batch, cell_t *cell) {
    cell_t full = *cell;
    *cell = (cell_t){0};
    for (unsigned field = 0; field < COUNT_OF(counts_cell_events); field++) {
        tree_add_amount(tree, batch, cell, counts_cell_events[field], counts_cell_field(&full, field));
    }
}

void trees_clear_counts(void) {
    for (uint32_t context = 0; context < nodes.count; context++) {
        context_row(context)->calls = 0;
    }
    memset(LEDGER_ROWS(SCRIPT_CELLS, script_cell), 0, ledger.tables[TABLE_SCRIPT_CELLS].count * sizeof(cell_t));
    for (uint32_t row = 0; row < ledger.tables[TABLE_SCRIPT_AMOUNTS].count; row++) {
        LEDGER_ROWS(SCRIPT_AMOUNTS, script_amount)[row].amount = 0;
    }
}
