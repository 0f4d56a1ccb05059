#include "profile/calls.h"

#include "profile/corrections.h"
#include "profile/inclusive.h"

#include <string.h>

static uint64_t *new_cost(struct call_graph *graph, const struct profile *profile) {
    return arena_allocate(&graph->arena, profile->row_events * sizeof(uint64_t));
}

/* Returns the costs, one after another. They are the contexts' own so far. */
static uint64_t *copy_costs(struct call_graph *graph, const struct profile *profile) {
    size_t count = arrlenu(profile->contexts), events = profile->row_events;
    uint64_t *costs = arena_allocate(&graph->arena, count * events * sizeof *costs);
    graph->context_inclusive = arena_allocate(&graph->arena, count * sizeof(uint64_t *));
    for (size_t i = 0; i < count; i++) {
        graph->context_inclusive[i] = memcpy(costs + i * events, profile->contexts[i].cost, events * sizeof *costs);
    }
    return costs;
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

struct summing {
    const struct profile *profile;
    struct call_graph *graph;
    uint32_t *edge_of;
};

static struct call_node node_at(const void *state, uint32_t context) {
    const struct summing *summing = state;
    const struct profile_context *row = &summing->profile->contexts[context];
    return (struct call_node){row->parent, row->function, summing->edge_of[context]};
}

static void add_to_total(const struct summing *summing, uint32_t context, struct call_total *total, bool counts) {
    total->calls += summing->profile->contexts[context].calls;
    if (counts) {
        profile_add_cost(summing->profile, total->inclusive, summing->graph->context_inclusive[context]);
    }
}

static void take(void *state, uint32_t context, bool counts_for_function, bool counts_for_edge) {
    const struct summing *summing = state;
    struct call_graph *graph = summing->graph;
    struct call_node node = node_at(state, context);
    graph->is_recursive[context] = !counts_for_function;
    add_to_total(summing, context, &graph->functions[node.function], counts_for_function);
    if (node.edge != PROFILE_NONE) {
        add_to_total(summing, context, &graph->edges[node.edge].total, counts_for_edge);
    }
}

static void correct(const struct profile *profile, struct call_total *total, uint32_t caller, uint32_t callee) {
    profile_apply_correction(profile, (struct correction_target){caller, callee, PROFILE_NONE}, total->inclusive);
}

static void build(struct call_graph *graph, const struct profile *profile) {
    *graph = (struct call_graph){0};
    size_t functions = arrlenu(profile->functions);
    graph->functions = arena_allocate(&graph->arena, functions * sizeof *graph->functions);
    for (size_t i = 0; i < functions; i++) {
        graph->functions[i].inclusive = new_cost(graph, profile);
    }
    graph->is_recursive = arena_allocate(&graph->arena, arrlenu(profile->contexts) * sizeof(bool));
    struct summing summing = {profile, graph, find_edges(graph, profile)};
    call_tree_sum(profile, &(struct call_tree){arrlenu(profile->contexts), functions, arrlenu(graph->edges),
                                               copy_costs(graph, profile), node_at, take, &summing});
    free(summing.edge_of);
    for (uint32_t i = 0; i < functions; i++) {
        correct(profile, &graph->functions[i], PROFILE_NONE, i);
    }
    for (struct call_edge *edge = graph->edges; edge < arrend(graph->edges); edge++) {
        correct(profile, &edge->total, edge->caller, edge->callee);
    }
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
