/* The call graph: the calling-context tree summed by function, and by caller and callee. */
#pragma once

#include "profile/profile.h"

/* An inclusive cost counts each instruction once, however often the function or the edge recurs above it. */
struct call_total {
    uint64_t calls;
    uint64_t *inclusive;
};

struct call_edge {
    uint32_t caller, callee;
    struct call_total total;
};

struct call_graph {
    uint64_t **context_inclusive; /* for each context */
    struct call_total *functions; /* for each function */
    struct call_edge *edges;      /* stb_ds array */
    bool *is_hidden;              /* for each context, after call_graph_narrow; else NULL */
    bool *is_recursive;           /* for each context: its function is above it too */
    struct site_total *sites;     /* see profile/sites.h */
    struct arena arena;
};

/* Worked out at the first call, and kept with the profile. */
const struct call_graph *call_graph_of(const struct profile *profile) __attribute__((returns_nonnull));
/* Leaves only the selected functions, the edges to and from them, and the contexts above and below them. Those keep
 * their inclusive costs, whatever then becomes of the contexts' own. */
void call_graph_narrow(struct profile *profile, const bool *selected);
/* Call when contexts or their costs change after that. */
void call_graph_forget(struct profile *profile);
