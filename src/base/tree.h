/* Numbers the nodes of a tree in which a parent and a key name a child, such as a tree of calling contexts.
 *
 * With millions of nodes, a hash map misses the cache at each step. But most nodes have a few children, which were
 * added at about the same time; so those are in a list, and only the rest are in a map. A zeroed tree is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TREE_NO_PARENT UINT32_MAX

struct tree {
    struct tree_node *nodes; /* stb_ds array and map */
    struct tree_overflow *overflow;
};

/* Sets `node` to the child's number, and returns whether it is new. Nodes are numbered from 0 as they are added. */
bool tree_enter(struct tree *tree, uint32_t parent, uint32_t key, uint32_t *node);
/* Or TREE_NO_PARENT. */
uint32_t tree_find(struct tree *tree, uint32_t parent, uint32_t key);
void tree_free(struct tree *tree);
