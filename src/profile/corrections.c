#include "profile/corrections.h"

#include "profile/calls.h"
#include "profile/sites.h"

uint64_t *profile_correction(struct profile *profile, struct correction_target target) {
    ptrdiff_t found = hmgeti(profile->corrections, target);
    if (found >= 0) {
        return profile->corrections[found].value;
    }
    uint64_t *cost = profile_new_cost(profile);
    hmput(profile->corrections, target, cost);
    return cost;
}

void profile_apply_correction(const struct profile *profile, struct correction_target target, uint64_t *cost) {
    struct profile_correction *corrections = profile->corrections;
    ptrdiff_t found = corrections != NULL ? hmgeti(corrections, target) : -1;
    if (found >= 0) {
        profile_add_cost(profile, cost, corrections[found].value);
    }
}

static void correct(struct profile *profile, struct correction_target target, const uint64_t *cost, bool adds) {
    uint64_t *correction = profile_correction(profile, target);
    for (uint32_t event = 0; event < profile->row_events; event++) {
        correction[event] += adds ? cost[event] : -cost[event];
    }
}

void profile_correct_by_tree(struct profile *profile, bool adds) {
    struct profile_correction *corrections = profile->corrections;
    profile->corrections = NULL;
    call_graph_forget(profile);
    const struct call_graph *graph = call_graph_of(profile);
    const struct site_total *sites = profile->site_contexts != NULL ? site_totals_of(profile) : NULL;
    profile->corrections = corrections;
    for (uint32_t i = 0; i < arrlenu(profile->functions); i++) {
        correct(profile, (struct correction_target){PROFILE_NONE, i, PROFILE_NONE}, graph->functions[i].inclusive,
                adds);
    }
    for (const struct call_edge *edge = graph->edges; edge < arrend(graph->edges); edge++) {
        correct(profile, (struct correction_target){edge->caller, edge->callee, PROFILE_NONE}, edge->total.inclusive,
                adds);
    }
    for (uint32_t i = 0; sites != NULL && i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        correct(profile, (struct correction_target){site->caller, site->callee, i}, sites[i].inclusive, adds);
    }
    call_graph_forget(profile);
}

void profile_drop_empty_corrections(struct profile *profile) {
    for (size_t i = hmlenu(profile->corrections); i-- > 0;) {
        if (profile_cost_is_zero(profile, profile->corrections[i].value)) {
            (void)hmdel(profile->corrections, profile->corrections[i].key);
        }
    }
}

void profile_drop_call_corrections(struct profile *profile) {
    for (size_t i = hmlenu(profile->corrections); i-- > 0;) {
        struct correction_target target = profile->corrections[i].key;
        if (target.caller != PROFILE_NONE || target.site != PROFILE_NONE) {
            (void)hmdel(profile->corrections, target);
            profile_set_fact(profile, FACT_CONTEXTS, CONTEXTS_MERGED);
        }
    }
}
