/* The code that each handler can run before the next dispatch. */
#pragma once

#include "vm/vm.h"

#define FLOW_NONE UINT32_MAX

struct flow_node {
    struct instruction instruction;
    bool dispatches;
    uint32_t *successors; /* stb_ds array, of nodes */
    unsigned handlers;    /* how many reach it */
};

/* Both are stb_ds arrays of nodes, and begin with the handler's entry. */
struct flow_reach {
    uint32_t *nodes;
    uint32_t *shortest; /* the shortest path to a dispatch; failing that, to a return or a dead end */
    bool dispatches;
};

struct flow_graph {
    struct flow_node *nodes;
    struct flow_reach *reaches; /* one for each of the VM's handlers */
};

struct flow_graph flow_follow(struct vm *vm, bool wants_text);
void flow_free(struct flow_graph *graph);

/* The name of the function that a call or jump leads to, through a stub if need be. NULL if there is none. */
const char *flow_callee(struct vm *vm, const struct instruction *instruction);
