#include "base/tree.h"

#include "base/memory.h"

enum { LISTED_CHILDREN = 12 };

struct tree_node {
    uint32_t key;
    uint32_t first_child, next_sibling; /* 0, which is a root, for none */
};

struct tree_overflow {
    uint64_t key;
    uint32_t value;
};

/* Also says whether a new child would go in its parent's list. */
static uint32_t find(struct tree *tree, uint32_t parent, uint32_t key, bool *is_listed) {
    *is_listed = parent != TREE_NO_PARENT;
    int siblings = 0;
    for (uint32_t node = *is_listed ? tree->nodes[parent].first_child : 0; node != 0;
         node = tree->nodes[node].next_sibling) {
        if (tree->nodes[node].key == key) {
            return node;
        }
        *is_listed = ++siblings < LISTED_CHILDREN;
    }
    ptrdiff_t found = *is_listed ? -1 : hmgeti(tree->overflow, PAIR_KEY(parent, key));
    return found >= 0 ? tree->overflow[found].value : TREE_NO_PARENT;
}

uint32_t tree_find(struct tree *tree, uint32_t parent, uint32_t key) {
    return find(tree, parent, key, &(bool){false});
}

bool tree_enter(struct tree *tree, uint32_t parent, uint32_t key, uint32_t *node) {
    bool is_listed = false;
    *node = find(tree, parent, key, &is_listed);
    if (*node != TREE_NO_PARENT) {
        return false;
    }
    uint32_t first = is_listed ? tree->nodes[parent].first_child : 0;
    *node = arrlenu(tree->nodes);
    arrput(tree->nodes, ((struct tree_node){.key = key, .next_sibling = first}));
    if (is_listed) {
        tree->nodes[parent].first_child = *node;
    } else {
        hmput(tree->overflow, PAIR_KEY(parent, key), *node);
    }
    return true;
}

void tree_free(struct tree *tree) {
    arrfree(tree->nodes);
    hmfree(tree->overflow);
}
