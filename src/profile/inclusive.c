#include "profile/inclusive.h"

#include <string.h>

struct walk {
    const struct call_tree *tree;
    uint32_t *first_child, *next_sibling;
    uint32_t *function_depth, *edge_depth; /* how often each is on the way from the root */
};

/* Returns the first root. */
static uint32_t link_and_sum(const struct profile *profile, const struct walk *walk) {
    const struct call_tree *tree = walk->tree;
    size_t events = profile->row_events;
    uint32_t root = PROFILE_NONE;
    memset(walk->first_child, UINT8_MAX, tree->nodes * sizeof *walk->first_child);
    for (size_t i = tree->nodes; i-- > 0;) {
        uint32_t parent = tree->node_at(tree->state, i).parent;
        uint32_t *first = parent != PROFILE_NONE ? &walk->first_child[parent] : &root;
        walk->next_sibling[i] = *first;
        *first = i;
        if (parent != PROFILE_NONE) {
            profile_add_cost(profile, tree->costs + parent * events, tree->costs + i * events);
        }
    }
    return root;
}

static void enter(const struct walk *walk, uint32_t index) {
    struct call_node node = walk->tree->node_at(walk->tree->state, index);
    walk->tree->take(walk->tree->state, index, walk->function_depth[node.function]++ == 0,
                     node.edge != PROFILE_NONE && walk->edge_depth[node.edge]++ == 0);
}

/* Leaves a node whose children are done, and its finished ancestors. Returns the next to enter. */
static uint32_t leave(const struct walk *walk, uint32_t index) {
    while (index != PROFILE_NONE) {
        struct call_node node = walk->tree->node_at(walk->tree->state, index);
        walk->function_depth[node.function]--;
        if (node.edge != PROFILE_NONE) {
            walk->edge_depth[node.edge]--;
        }
        if (walk->next_sibling[index] != PROFILE_NONE) {
            return walk->next_sibling[index];
        }
        index = node.parent;
    }
    return PROFILE_NONE;
}

void call_tree_sum(const struct profile *profile, const struct call_tree *tree) {
    struct walk walk = {tree, large_table(tree->nodes, sizeof(uint32_t)), large_table(tree->nodes, sizeof(uint32_t)),
                        xcalloc(tree->functions, sizeof(uint32_t)), xcalloc(tree->edges, sizeof(uint32_t))};
    for (uint32_t node = link_and_sum(profile, &walk); node != PROFILE_NONE;) {
        enter(&walk, node);
        node = walk.first_child[node] != PROFILE_NONE ? walk.first_child[node] : leave(&walk, node);
    }
    free(walk.first_child);
    free(walk.next_sibling);
    free(walk.function_depth);
    free(walk.edge_depth);
}
