/* One table of the engine's contexts, in the profile's terms. */
#pragma once

#include "collect/exact/fold.h"

/* A call as the profile tells them apart: with its site, if it has sites. */
struct arc {
    uint32_t caller, callee, site;
    uint32_t edge;        /* the arc that has the same ends and no site */
    uint32_t stand_in;    /* the context that takes the costs of those that find no room; or PROFILE_NONE */
    uint64_t weight;      /* of that one */
    uint64_t *correction; /* once it is needed */
};

/* A parent comes before its children. */
struct context_node {
    uint32_t parent, arc;
    uint64_t calls;
};

struct contexts {
    struct context_node *nodes; /* stb_ds array */
    uint64_t *costs;            /* each node's own, one after another */
};

/* Leaves out those with no cost in or below them. There are none if the table is damaged. */
struct contexts contexts_read(struct fold *fold, struct places *places);
void contexts_free(struct contexts *contexts);
