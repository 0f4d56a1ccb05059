/* The profile's tree has a limit. Near it, only the costliest contexts get a place of their own, and the others add to
 * a context of the same call. Inclusive costs are then summed from the engine's whole trees, as corrections. */
#include "collect/exact/calls.h"

#include "collect/exact/contexts.h"
#include "profile/corrections.h"
#include "profile/inclusive.h"
#include "profile/index.h"
#include "profile/sites.h"

#include <inttypes.h>
#include <sys/param.h>

/* ---- The profile's tree: of site contexts if it has sites ---- */

static size_t tree_size(const struct fold *fold) {
    return fold->instructions ? arrlenu(fold->profile->site_contexts) : arrlenu(fold->profile->contexts);
}

static uint32_t find_child(const struct fold *fold, uint32_t parent, const struct arc *arc) {
    struct profile_index *index = fold->profile->index;
    return fold->instructions ? tree_find(&index->site_contexts, parent, arc->site)
                              : tree_find(&index->contexts, parent, arc->callee);
}

static uint32_t add_child(const struct fold *fold, uint32_t parent, const struct arc *arc) {
    return fold->instructions ? profile_site_context(fold->profile, parent, arc->site)
                              : profile_context(fold->profile, parent, arc->callee);
}

static void charge(const struct fold *fold, uint32_t row, uint64_t calls, const uint64_t *cost) {
    struct profile *profile = fold->profile;
    if (fold->instructions) {
        profile_charge_site_context(profile, row, calls, cost);
    } else {
        profile_add_cost(profile, profile->contexts[row].cost, cost);
        profile->contexts[row].calls += calls;
    }
}

/* ---- Placing ---- */

/* Each node's inclusive instructions. */
static uint64_t *weigh(const struct contexts *contexts, size_t events) {
    uint64_t *weights = large_table(arrlenu(contexts->nodes), sizeof *weights);
    for (size_t i = arrlenu(contexts->nodes); i-- > 0;) {
        weights[i] += contexts->costs[i * events];
        if (contexts->nodes[i].parent != PROFILE_NONE) {
            weights[contexts->nodes[i].parent] += weights[i];
        }
    }
    return weights;
}

/* How many of a table's contexts may be new. Those of a late table must get in too, if they are costly. */
static size_t room_for(const struct fold *fold, bool is_last) {
    size_t limit = fold->calls.limit, size = tree_size(fold), room = limit - MIN(limit, size);
    size_t share = is_last ? room : size == 0 ? room / 2 : room / 16;
    return MAX(share, size < limit + limit / 4 ? limit / 200 : 0);
}

/* A power of two that no more than `room` of the new contexts reach in weight. */
static uint64_t least_weight(const struct fold *fold, const struct contexts *contexts, const uint64_t *weights,
                             uint32_t *rows, size_t room) {
    size_t counts[64] = {0};
    for (size_t i = 0; i < arrlenu(contexts->nodes); i++) {
        const struct context_node *node = &contexts->nodes[i];
        uint32_t parent = node->parent != PROFILE_NONE ? rows[node->parent] : PROFILE_NONE;
        bool may_be_there = parent != PROFILE_NONE || node->parent == PROFILE_NONE;
        rows[i] = may_be_there ? find_child(fold, parent, &fold->calls.arcs[node->arc]) : PROFILE_NONE;
        counts[63 - __builtin_clzl(weights[i] | 1)] += rows[i] == PROFILE_NONE;
    }
    int power = 63;
    for (size_t taken = 0; power >= 0 && (taken += counts[power]) <= room;) {
        power--;
    }
    return power < 0 ? 0 : UINT64_C(1) << MIN(power + 1, 63);
}

static void place(struct fold *fold, const struct contexts *contexts, bool is_last) {
    struct call_fold *calls = &fold->calls;
    size_t count = arrlenu(contexts->nodes), events = fold->profile->row_events;
    uint64_t *weights = weigh(contexts, events);
    uint32_t *rows = large_table(count, sizeof *rows);
    uint64_t least = calls->is_tight ? least_weight(fold, contexts, weights, rows, room_for(fold, is_last)) : 0;
    for (size_t i = 0; i < count; i++) {
        const struct context_node *node = &contexts->nodes[i];
        struct arc *arc = &calls->arcs[node->arc];
        uint32_t parent = node->parent != PROFILE_NONE ? rows[node->parent] : PROFILE_NONE;
        bool has_room = weights[i] >= least || arc->stand_in == PROFILE_NONE;
        if (!calls->is_tight || (rows[i] == PROFILE_NONE && has_room)) {
            rows[i] = add_child(fold, parent, arc);
        }
        if (rows[i] == PROFILE_NONE) {
            rows[i] = arc->stand_in;
            calls->is_cut = true;
        } else if (weights[i] >= arc->weight) {
            arc->stand_in = rows[i];
            arc->weight = weights[i];
        }
        charge(fold, rows[i], node->calls, contexts->costs + i * events);
    }
    free(rows);
    free(weights);
}

/* ---- Inclusive costs, by the rules of profile/calls.h and profile/sites.h ---- */

struct summing {
    struct fold *fold;
    const struct contexts *contexts;
    struct arc *functions; /* only their corrections */
};

static void correct(struct profile *profile, struct arc *arc, const uint64_t *cost) {
    if (arc->correction == NULL) {
        arc->correction = profile_correction(profile, (struct correction_target){arc->caller, arc->callee, arc->site});
    }
    profile_add_cost(profile, arc->correction, cost);
}

static struct call_node node_at(const void *state, uint32_t node) {
    const struct summing *summing = state;
    const struct context_node *row = &summing->contexts->nodes[node];
    const struct arc *arc = &summing->fold->calls.arcs[row->arc];
    return (struct call_node){row->parent, arc->callee, arc->caller != PROFILE_NONE ? arc->edge : PROFILE_NONE};
}

static void take(void *state, uint32_t node, bool counts_for_function, bool counts_for_edge) {
    const struct summing *summing = state;
    struct profile *profile = summing->fold->profile;
    const uint64_t *cost = summing->contexts->costs + (size_t)node * profile->row_events;
    struct arc *arc = &summing->fold->calls.arcs[summing->contexts->nodes[node].arc];
    struct arc *edge = &summing->fold->calls.arcs[arc->edge];
    if (counts_for_function) {
        correct(profile, &summing->functions[arc->callee], cost);
    }
    if (counts_for_function && arc != edge) {
        correct(profile, arc, cost);
    }
    if (counts_for_edge) {
        correct(profile, edge, cost);
    }
}

/* Spoils the nodes' own costs. */
static void sum_inclusive_costs(struct fold *fold, const struct contexts *contexts) {
    size_t functions = arrlenu(fold->profile->functions);
    struct summing summing = {fold, contexts, xcalloc(functions, sizeof(struct arc))};
    for (uint32_t i = 0; i < functions; i++) {
        summing.functions[i] = (struct arc){PROFILE_NONE, i, PROFILE_NONE};
    }
    call_tree_sum(fold->profile, &(struct call_tree){arrlenu(contexts->nodes), functions, arrlenu(fold->calls.arcs),
                                                     contexts->costs, node_at, take, &summing});
    free(summing.functions);
}

void calls_fold(struct fold *fold, struct places *places, bool is_last) {
    struct call_fold *calls = &fold->calls;
    if (calls->limit == 0) {
        return;
    }
    struct contexts contexts = contexts_read(fold, places);
    if (!calls->is_tight && (!is_last || tree_size(fold) + arrlenu(contexts.nodes) > calls->limit)) {
        calls->is_tight = true;
        profile_correct_by_tree(fold->profile, true);
    }
    place(fold, &contexts, is_last);
    if (calls->is_tight) {
        sum_inclusive_costs(fold, &contexts);
    }
    contexts_free(&contexts);
}

/* ---- Closing ---- */

/* Contexts may never claim more of a function than the counters gave it, so that every view of a profile agrees.
 * Returns what they have claimed of each. */
static uint64_t *trim_claims(const struct fold *fold) {
    struct profile *profile = fold->profile;
    uint64_t *claims = xcalloc(arrlenu(profile->functions), profile->row_events * sizeof *claims);
    for (size_t row = 0; row < tree_size(fold); row++) {
        struct profile_context *context =
            &profile->contexts[fold->instructions ? profile->site_contexts[row].context : row];
        const uint64_t *cost = fold->instructions ? profile->site_contexts[row].cost : context->cost;
        const uint64_t *whole = profile->functions[context->function].cost;
        uint64_t *claimed = claims + (size_t)context->function * profile->row_events;
        uint64_t change[PROFILE_MAX_ROW_EVENTS];
        for (uint32_t event = 0; event < profile->row_events; event++) {
            uint64_t kept = MIN(cost[event], whole[event] - claimed[event]);
            change[event] = kept - cost[event];
            claimed[event] += kept;
        }
        charge(fold, row, 0, change);
    }
    return claims;
}

static void place_strays(const struct fold *fold, const uint64_t *claims) {
    struct profile *profile = fold->profile;
    uint64_t strays = 0;
    for (uint32_t function = 0; function < arrlenu(profile->functions); function++) {
        uint64_t rest[PROFILE_MAX_ROW_EVENTS] = {0};
        for (uint32_t event = 0; event < profile->row_events; event++) {
            rest[event] = profile->functions[function].cost[event] - claims[function * profile->row_events + event];
        }
        if (!profile_cost_is_zero(profile, rest)) {
            uint32_t site = fold->instructions ? profile_unplaced_site(profile, PROFILE_NONE, function) : PROFILE_NONE;
            charge(fold, add_child(fold, PROFILE_NONE, &(struct arc){PROFILE_NONE, function, site}), 0, rest);
            strays += rest[EVENT_INSTRUCTIONS];
        }
    }
    if (strays != 0) {
        profile_remark(profile, REMARK_NOTE,
                       "%" PRIu64
                       " instructions have no known caller and stand as roots of the call graph, as the last "
                       "ones of a killed thread do",
                       strays);
    }
}

void calls_close(struct fold *fold) {
    struct call_fold *calls = &fold->calls;
    if (calls->limit == 0) {
        return;
    }
    hmfree(calls->arcs_by_ends);
    arrfree(calls->arcs);
    if (calls->is_tight) {
        profile_correct_by_tree(fold->profile, false);
        profile_drop_empty_corrections(fold->profile);
    }
    if (calls->is_cut) {
        profile_set_fact(fold->profile, FACT_CONTEXTS, CONTEXTS_CUT);
        profile_remark(fold->profile, REMARK_NOTE,
                       "The tree has room for %" PRIu32
                       " calling contexts (--max-contexts), so the cheapest have joined "
                       "others of the same call. The costs of functions and calls are exact.",
                       calls->limit);
    }
    uint64_t *claims = trim_claims(fold);
    place_strays(fold, claims);
    free(claims);
}
