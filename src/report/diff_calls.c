/* Two call graphs side by side.
 *
 * A change in one function changes the inclusive cost of all above it, up to `_start`. So a row that only passes on the
 * change of something that it calls is ranked just after that. */
#include "base/tree.h"
#include "profile/calls.h"
#include "report/diff.h"

#include <string.h>
#include <sys/param.h>

/* How much of a change a callee must have to explain it. */
#define EXPLAINING_SHARE 0.9

enum { NEAREST_CALLERS = 3 };

#define NO_ROW SIZE_MAX

/* A cost that is borrowed from the profile until a second one is added to it. */
struct sum {
    const uint64_t *amounts;
    uint64_t *owned;
};

struct node {
    uint32_t parent, function, first_child, next_sibling;
    struct sum own[SIDES], inclusive[SIDES];
};

struct paired_function {
    const char *name, *image;
    bool is_jit;
};

/* The contexts of both profiles in one tree, by the names that the profiles share. */
struct paired_tree {
    const struct diff *diff;
    struct arena *arena;
    struct {
        char *key;
    } * keys;
    struct paired_function *functions; /* stb_ds arrays */
    struct node *nodes;
    uint32_t first_root;
    struct tree numbers;
};

static void add_to(struct paired_tree *tree, int side, struct sum *sum, const uint64_t *cost) {
    const struct profile *profile = tree->diff->profiles[side];
    if (sum->amounts == NULL) {
        sum->amounts = cost;
        return;
    }
    if (sum->owned == NULL) {
        size_t size = profile->row_events * sizeof *cost;
        sum->amounts = sum->owned = memcpy(arena_allocate(tree->arena, size), sum->amounts, size);
    }
    profile_add_cost(profile, sum->owned, cost);
}

static uint32_t pair_function(struct paired_tree *tree, struct paired_function function) {
    char *key = xformat("%s\n%s", function.image, function.name);
    ptrdiff_t found = shgeti(tree->keys, key);
    if (found < 0) {
        shputs(tree->keys, (__typeof__(*tree->keys)){key});
        arrput(tree->functions, function);
    }
    free(key);
    return found >= 0 ? found : arrlen(tree->functions) - 1;
}

static uint32_t *pair_functions(struct paired_tree *tree, int side) {
    const struct profile *profile = tree->diff->profiles[side];
    uint32_t *paired = xcalloc(arrlenu(profile->functions), sizeof *paired);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        uint32_t image = profile->functions[i].image;
        const char *name = diff_function_name(tree->diff, side, image, profile->functions[i].name, tree->arena);
        paired[i] = pair_function(tree, (struct paired_function){name, tree->diff->images.keys[side][image],
                                                                 profile->images[image].kind == IMAGE_JIT});
    }
    return paired;
}

static uint32_t enter_node(struct paired_tree *tree, uint32_t parent, uint32_t function) {
    uint32_t node;
    if (tree_enter(&tree->numbers, parent, function, &node)) {
        arrput(tree->nodes, ((struct node){parent, function, .first_child = PROFILE_NONE}));
        uint32_t *first = parent != PROFILE_NONE ? &tree->nodes[parent].first_child : &tree->first_root;
        tree->nodes[node].next_sibling = *first;
        *first = node;
    }
    return node;
}

/* A function and the parts that its compiler split off have one name, and so are one context. */
static void add_side(struct paired_tree *tree, int side) {
    const struct profile *profile = tree->diff->profiles[side];
    const struct call_graph *graph = call_graph_of(profile);
    uint32_t *functions = pair_functions(tree, side);
    uint32_t *nodes = xcalloc(arrlenu(profile->contexts), sizeof *nodes);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        if (graph->is_hidden != NULL && graph->is_hidden[i]) {
            continue;
        }
        uint32_t parent = context->parent != PROFILE_NONE ? nodes[context->parent] : PROFILE_NONE;
        bool continues = parent < arrlenu(tree->nodes) && tree->nodes[parent].function == functions[context->function];
        nodes[i] = continues ? parent : enter_node(tree, parent, functions[context->function]);
        add_to(tree, side, &tree->nodes[nodes[i]].own[side], context->cost);
        if (!continues) {
            add_to(tree, side, &tree->nodes[nodes[i]].inclusive[side], graph->context_inclusive[i]);
        }
    }
    free(functions);
    free(nodes);
}

static struct paired_tree pair_trees(const struct diff *diff, struct arena *arena) {
    struct paired_tree tree = {.diff = diff, .arena = arena, .first_root = PROFILE_NONE};
    sh_new_arena(tree.keys);
    add_side(&tree, OLD);
    add_side(&tree, NEW);
    tree_free(&tree.numbers);
    return tree;
}

static void paired_tree_free(struct paired_tree *tree) {
    shfree(tree->keys);
    arrfree(tree->functions);
    arrfree(tree->nodes);
}

static int64_t change_of(const struct sum sums[SIDES], const struct diff_event *event) {
    return diff_change(&(struct diff_row){.costs = {sums[OLD].amounts, sums[NEW].amounts}}, event);
}

/* ---- Ranking ---- */

struct explanation {
    size_t row; /* the callee's; or NO_ROW */
    int64_t change;
    bool is_settled;
};

static struct explanation *new_explanations(const struct diff_listing *listing) {
    struct explanation *explanations = xcalloc(arrlenu(listing->rows), sizeof *explanations);
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        explanations[i].row = NO_ROW;
    }
    return explanations;
}

/* Offers the change in a call as the explanation of its caller's. */
static void offer(struct explanation *explanation, int64_t whole, size_t row, int64_t change) {
    if (whole != 0 && (double)change / (double)whole >= EXPLAINING_SHARE &&
        llabs(change) > llabs(explanation->change)) {
        *explanation = (struct explanation){row, .change = change};
    }
}

/* Frees the explanations. A chain of them that comes back to itself ends there. */
static void rank_by_depth(struct diff_listing *listing, const struct diff *diff, struct explanation *explanations) {
    diff_rank_by_change(listing, diff);
    size_t *chain = NULL;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        for (size_t row = i; row != NO_ROW && !explanations[row].is_settled; row = explanations[row].row) {
            explanations[row].is_settled = true;
            arrput(chain, row);
        }
        while (arrlen(chain) > 0) {
            size_t row = arrpop(chain);
            if (explanations[row].row != NO_ROW) {
                const struct diff_row *callee = &listing->rows[explanations[row].row];
                listing->rows[row].height = callee->height + 1;
                listing->rows[row].rank = MAX(MIN(listing->rows[row].rank, callee->rank), 1);
            }
        }
    }
    arrfree(chain);
    free(explanations);
}

/* ---- Contexts ---- */

static bool has_changed(const struct diff *diff, const struct node *node) {
    bool changed = node->own[OLD].amounts == NULL || node->own[NEW].amounts == NULL;
    for (size_t i = 0; !changed && i < arrlenu(diff->events); i++) {
        changed = diff->events[i].in_rows && change_of(node->own, &diff->events[i]) != 0;
    }
    return changed;
}

/* For each node, 0 if nothing changed in or below it; else its id. */
static uint32_t *number_changed(const struct paired_tree *tree) {
    uint32_t *ids = xcalloc(arrlenu(tree->nodes), sizeof *ids);
    for (size_t i = arrlenu(tree->nodes); i-- > 0;) {
        ids[i] = ids[i] != 0 || has_changed(tree->diff, &tree->nodes[i]);
        if (ids[i] != 0 && tree->nodes[i].parent != PROFILE_NONE) {
            ids[tree->nodes[i].parent] = 1;
        }
    }
    for (uint32_t i = 0, count = 0; i < arrlenu(tree->nodes); i++) {
        ids[i] = ids[i] != 0 ? ++count : 0;
    }
    return ids;
}

static void add_context(struct diff_listing *listing, const struct paired_tree *tree, const struct node *node,
                        uint32_t parent) {
    const struct paired_function *function = &tree->functions[node->function];
    struct diff_row row = {.name = function->name,
                           .image = function->image,
                           .context = parent != 0 ? listing->contexts[parent - 1].name : NULL,
                           .costs = {node->inclusive[OLD].amounts, node->inclusive[NEW].amounts},
                           .own = {node->own[OLD].amounts, node->own[NEW].amounts},
                           .id = arrlenu(listing->rows) + 1};
    arrput(listing->rows, row);
    arrput(listing->contexts, ((struct diff_context){function->name, parent}));
}

void diff_list_contexts(struct diff_listing *listing, const struct diff *diff) {
    struct paired_tree tree = pair_trees(diff, &listing->arena);
    uint32_t *ids = number_changed(&tree);
    for (size_t i = 0; i < arrlenu(tree.nodes); i++) {
        if (ids[i] != 0) {
            add_context(listing, &tree, &tree.nodes[i],
                        tree.nodes[i].parent != PROFILE_NONE ? ids[tree.nodes[i].parent] : 0);
        }
    }
    struct explanation *explanations = new_explanations(listing);
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        uint32_t parent = listing->contexts[i].parent;
        if (parent != 0) {
            offer(&explanations[parent - 1], diff_change(&listing->rows[parent - 1], diff->lead), i,
                  diff_change(&listing->rows[i], diff->lead));
        }
    }
    listing->is_inclusive = true;
    rank_by_depth(listing, diff, explanations);
    free(ids);
    paired_tree_free(&tree);
}

const char *diff_callers_text(const struct diff_listing *listing, const struct diff_row *row, struct arena *arena) {
    const char *text = NULL;
    uint32_t id = listing->contexts[row->id - 1].parent;
    for (int i = 0; id != 0 && i < NEAREST_CALLERS; id = listing->contexts[id - 1].parent, i++) {
        const char *name = listing->contexts[id - 1].name;
        text = text != NULL ? arena_format(arena, "%s ← %s", text, name) : name;
    }
    return text;
}

/* ---- Functions ---- */

struct function_sums {
    struct sum (*inclusive)[SIDES];
    uint32_t *depths; /* how often each function is on the path from the root */
    struct {
        uint64_t key; /* a caller and a callee */
        int64_t value;
    } * edges;
};

static void enter(struct paired_tree *tree, struct function_sums *sums, const struct node *node) {
    if (sums->depths[node->function]++ != 0) {
        return;
    }
    for (int side = OLD; side < SIDES; side++) {
        if (node->inclusive[side].amounts != NULL) {
            add_to(tree, side, &sums->inclusive[node->function][side], node->inclusive[side].amounts);
        }
    }
    if (node->parent != PROFILE_NONE) {
        uint64_t key = PAIR_KEY(tree->nodes[node->parent].function, node->function);
        int64_t change = hmget(sums->edges, key) + change_of(node->inclusive, tree->diff->lead);
        hmput(sums->edges, key, change);
    }
}

/* Leaves a node whose children are done, and its finished ancestors. Returns the next to enter. */
static uint32_t leave(const struct paired_tree *tree, struct function_sums *sums, uint32_t node) {
    for (; node != PROFILE_NONE; node = tree->nodes[node].parent) {
        sums->depths[tree->nodes[node].function]--;
        if (tree->nodes[node].next_sibling != PROFILE_NONE) {
            return tree->nodes[node].next_sibling;
        }
    }
    return PROFILE_NONE;
}

static struct function_sums sum_functions(struct paired_tree *tree) {
    struct function_sums sums = {xcalloc(arrlenu(tree->functions), sizeof *sums.inclusive),
                                 .depths = xcalloc(arrlenu(tree->functions), sizeof *sums.depths)};
    for (uint32_t node = tree->first_root; node != PROFILE_NONE;) {
        enter(tree, &sums, &tree->nodes[node]);
        node = tree->nodes[node].first_child != PROFILE_NONE ? tree->nodes[node].first_child : leave(tree, &sums, node);
    }
    return sums;
}

void diff_make_inclusive(struct diff_listing *listing, const struct diff *diff) {
    struct paired_tree tree = pair_trees(diff, &listing->arena);
    struct function_sums sums = sum_functions(&tree);
    size_t *rows = xcalloc(arrlenu(tree.functions), sizeof *rows); /* one too high */
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        struct diff_row *row = &listing->rows[i];
        uint32_t function = pair_function(&tree, (struct paired_function){row->name, row->image, row->is_jit});
        rows[function] = i + 1;
        for (int side = OLD; side < SIDES; side++) {
            const uint64_t *inclusive = sums.inclusive[function][side].amounts;
            row->own[side] = row->costs[side];
            row->costs[side] = row->own[side] != NULL && inclusive != NULL ? inclusive : row->own[side];
        }
    }
    struct explanation *explanations = new_explanations(listing);
    for (size_t i = 0; i < hmlenu(sums.edges); i++) {
        size_t caller = rows[sums.edges[i].key >> 32], callee = rows[(uint32_t)sums.edges[i].key];
        if (caller != 0 && callee != 0) {
            offer(&explanations[caller - 1], diff_change(&listing->rows[caller - 1], diff->lead), callee - 1,
                  sums.edges[i].value);
        }
    }
    listing->is_inclusive = true;
    rank_by_depth(listing, diff, explanations);
    free(rows);
    free(sums.inclusive);
    free(sums.depths);
    hmfree(sums.edges);
    paired_tree_free(&tree);
}

/* ---- Calls ---- */

struct extremes {
    char *key;       /* a caller */
    size_t value[2]; /* its calls that fell most and rose most */
};

static struct extremes *find_extremes(const struct diff_listing *listing, const struct diff *diff) {
    struct extremes *callers = NULL;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        const struct diff_row *row = &listing->rows[i];
        if (strcmp(row->context, row->name) == 0) {
            continue;
        }
        if (shgeti(callers, row->context) < 0) {
            shputs(callers, ((struct extremes){(char *)row->context, {i, i}}));
        }
        size_t *rows = shgetp(callers, row->context)->value;
        int64_t change = diff_change(row, diff->lead);
        rows[0] = change < diff_change(&listing->rows[rows[0]], diff->lead) ? i : rows[0];
        rows[1] = change > diff_change(&listing->rows[rows[1]], diff->lead) ? i : rows[1];
    }
    return callers;
}

void diff_rank_calls(struct diff_listing *listing, const struct diff *diff) {
    struct extremes *callers = find_extremes(listing, diff);
    struct explanation *explanations = new_explanations(listing);
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        const struct extremes *calls = shgetp_null(callers, listing->rows[i].name);
        int64_t change = diff_change(&listing->rows[i], diff->lead);
        if (calls != NULL) {
            size_t row = calls->value[change > 0];
            offer(&explanations[i], change, row, diff_change(&listing->rows[row], diff->lead));
        }
    }
    rank_by_depth(listing, diff, explanations);
    shfree(callers);
}
