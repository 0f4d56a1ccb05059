/* Inclusive costs from a tree of calling contexts: the profile's own, or one of the engine's. */
#pragma once

#include "profile/profile.h"

/* A parent comes before its children. A root has PROFILE_NONE for its parent, and may have it for its edge. */
struct call_node {
    uint32_t parent, function, edge;
};

struct call_tree {
    size_t nodes, functions, edges; /* how many of each there are */
    uint64_t *costs;                /* of each node, one after another */
    struct call_node (*node_at)(const void *state, uint32_t node);
    /* A node counts for its function, or for its edge, only if no node above it has the same one. */
    void (*take)(void *state, uint32_t node, bool counts_for_function, bool counts_for_edge);
    void *state;
};

/* Turns the nodes' own costs into inclusive ones, and then calls `take` for each node. */
void call_tree_sum(const struct profile *profile, const struct call_tree *tree);
