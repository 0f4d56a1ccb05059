#include "profile/calls.h"

#include "profile/corrections.h"

#include <string.h>

static uint64_t *new_cost(struct call_graph *graph, const struct profile *profile) {
    return arena_allocate(&graph->arena, profile->row_events * sizeof(uint64_t));
}

static void link_and_sum_contexts(struct call_graph *graph, const struct profile *profile) {
    size_t count = arrlenu(profile->contexts);
    graph->context_inclusive = arena_allocate(&graph->arena, count * sizeof(uint64_t *));
    graph->is_recursive = arena_allocate(&graph->arena, count * sizeof(bool));
    graph->first_child = arena_allocate(&graph->arena, count * sizeof(uint32_t));
    graph->next_sibling = arena_allocate(&graph->arena, count * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        graph->context_inclusive[i] = new_cost(graph, profile);
        graph->first_child[i] = PROFILE_NONE;
    }
    for (size_t i = count; i-- > 0;) {
        uint32_t parent = profile->contexts[i].parent;
        uint32_t *first = parent != PROFILE_NONE ? &graph->first_child[parent] : &graph->first_root;
        graph->next_sibling[i] = *first;
        *first = i;
        profile_add_cost(profile, graph->context_inclusive[i], profile->contexts[i].cost);
        if (parent != PROFILE_NONE) {
            profile_add_cost(profile, graph->context_inclusive[parent], graph->context_inclusive[i]);
        }
    }
}

/* Returns, for each context, the edge that leads to it. */
static uint32_t *find_edges(struct call_graph *graph, const struct profile *profile) {
    uint32_t *edge_of = xcalloc(arrlenu(profile->contexts), sizeof *edge_of);
    struct {
        uint64_t key;
        uint32_t value;
    } *known = NULL;
    hmdefault(known, PROFILE_NONE);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        if (context->parent == PROFILE_NONE) {
            edge_of[i] = PROFILE_NONE;
            continue;
        }
        uint32_t caller = profile->contexts[context->parent].function;
        uint64_t key = PAIR_KEY(caller, context->function);
        edge_of[i] = hmget(known, key);
        if (edge_of[i] == PROFILE_NONE) {
            edge_of[i] = arrlenu(graph->edges);
            hmput(known, key, edge_of[i]);
            struct call_edge edge = {caller, context->function, {0, new_cost(graph, profile)}};
            arrput(graph->edges, edge);
        }
    }
    hmfree(known);
    return edge_of;
}

struct walk {
    const struct profile *profile;
    struct call_graph *graph;
    uint32_t *edge_of;
    uint32_t *function_depth, *edge_depth; /* how often each is on the path from the root */
};

static void enter_total(const struct walk *walk, uint32_t context, struct call_total *total, uint32_t *depth) {
    total->calls += walk->profile->contexts[context].calls;
    if ((*depth)++ == 0) {
        profile_add_cost(walk->profile, total->inclusive, walk->graph->context_inclusive[context]);
    }
}

static void enter(const struct walk *walk, uint32_t context) {
    uint32_t function = walk->profile->contexts[context].function;
    uint32_t edge = walk->edge_of[context];
    enter_total(walk, context, &walk->graph->functions[function], &walk->function_depth[function]);
    walk->graph->is_recursive[context] = walk->function_depth[function] > 1;
    if (edge != PROFILE_NONE) {
        enter_total(walk, context, &walk->graph->edges[edge].total, &walk->edge_depth[edge]);
    }
}

/* Leaves a context whose children are done, and its finished ancestors. Returns the next to enter. */
static uint32_t leave(const struct walk *walk, uint32_t context) {
    for (; context != PROFILE_NONE; context = walk->profile->contexts[context].parent) {
        walk->function_depth[walk->profile->contexts[context].function]--;
        if (walk->edge_of[context] != PROFILE_NONE) {
            walk->edge_depth[walk->edge_of[context]]--;
        }
        if (walk->graph->next_sibling[context] != PROFILE_NONE) {
            return walk->graph->next_sibling[context];
        }
    }
    return PROFILE_NONE;
}

static void correct(const struct profile *profile, struct call_total *total, uint32_t caller, uint32_t callee) {
    profile_apply_correction(profile, (struct correction_target){caller, callee, PROFILE_NONE}, total->inclusive);
}

static void build(struct call_graph *graph, const struct profile *profile) {
    *graph = (struct call_graph){.first_root = PROFILE_NONE};
    size_t functions = arrlenu(profile->functions);
    graph->functions = arena_allocate(&graph->arena, functions * sizeof *graph->functions);
    for (size_t i = 0; i < functions; i++) {
        graph->functions[i].inclusive = new_cost(graph, profile);
    }
    link_and_sum_contexts(graph, profile);

    struct walk walk = {.profile = profile, .graph = graph, .edge_of = find_edges(graph, profile)};
    walk.function_depth = xcalloc(functions, sizeof(uint32_t));
    walk.edge_depth = xcalloc(arrlenu(graph->edges), sizeof(uint32_t));
    for (uint32_t context = graph->first_root; context != PROFILE_NONE;) {
        enter(&walk, context);
        context = graph->first_child[context] != PROFILE_NONE ? graph->first_child[context] : leave(&walk, context);
    }
    for (uint32_t i = 0; i < functions; i++) {
        correct(profile, &graph->functions[i], PROFILE_NONE, i);
    }
    for (struct call_edge *edge = graph->edges; edge < arrend(graph->edges); edge++) {
        correct(profile, &edge->total, edge->caller, edge->callee);
    }
    free(walk.edge_of);
    free(walk.function_depth);
    free(walk.edge_depth);
}

const struct call_graph *call_graph_of(const struct profile *profile) {
    if (profile->call_graph->functions == NULL) {
        build(profile->call_graph, profile);
    }
    return profile->call_graph;
}

static void hide_contexts(struct call_graph *graph, const struct profile *profile, const bool *selected) {
    size_t count = arrlenu(profile->contexts);
    bool *hidden = graph->is_hidden = arena_allocate(&graph->arena, count * sizeof *hidden);
    for (size_t i = 0; i < count; i++) {
        const struct profile_context *context = &profile->contexts[i];
        hidden[i] = !selected[context->function] && (context->parent == PROFILE_NONE || hidden[context->parent]);
    }
    for (size_t i = count; i-- > 0;) {
        if (!hidden[i] && profile->contexts[i].parent != PROFILE_NONE) {
            hidden[profile->contexts[i].parent] = false;
        }
    }
}

void call_graph_narrow(struct profile *profile, const bool *selected) {
    struct call_graph *graph = profile->call_graph;
    call_graph_of(profile);
    hide_contexts(graph, profile, selected);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (!selected[i]) {
            memset(graph->functions[i].inclusive, 0, profile->row_events * sizeof(uint64_t));
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(graph->edges); i++) {
        if (selected[graph->edges[i].caller] || selected[graph->edges[i].callee]) {
            graph->edges[kept++] = graph->edges[i];
        }
    }
    arrsetlen(graph->edges, kept);
}

void call_graph_forget(struct profile *profile) {
    arrfree(profile->call_graph->edges);
    arena_free(&profile->call_graph->arena);
    profile->call_graph->functions = NULL;
}
