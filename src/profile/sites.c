#include "profile/sites.h"

#include "profile/calls.h"
#include "profile/corrections.h"
#include "profile/index.h"

uint32_t profile_call_site(struct profile *profile, const struct profile_call_site *site) {
    ptrdiff_t found = hmgeti(profile->index->call_sites, *site);
    if (found >= 0) {
        return found;
    }
    hmputs(profile->index->call_sites, (__typeof__(*profile->index->call_sites)){*site});
    arrput(profile->call_sites, *site);
    return arrlenu(profile->call_sites) - 1;
}

uint32_t profile_unplaced_site(struct profile *profile, uint32_t caller, uint32_t callee) {
    return profile_call_site(profile, &(struct profile_call_site){.caller = caller, .callee = callee});
}

uint32_t profile_site_context(struct profile *profile, uint32_t parent, uint32_t site) {
    uint32_t row;
    if (tree_enter(&profile->index->site_contexts, parent, site, &row)) {
        uint32_t above = parent != PROFILE_NONE ? profile->site_contexts[parent].context : PROFILE_NONE;
        uint32_t context = profile_context(profile, above, profile->call_sites[site].callee);
        arrput(profile->site_contexts,
               ((struct profile_site_context){parent, site, context, .cost = profile_new_cost(profile)}));
    }
    return row;
}

void profile_charge_site_context(struct profile *profile, uint32_t row, uint64_t calls, const uint64_t *cost) {
    struct profile_site_context *part = &profile->site_contexts[row];
    struct profile_context *whole = &profile->contexts[part->context];
    part->calls += calls;
    whole->calls += calls;
    if (cost != NULL) {
        profile_add_cost(profile, part->cost, cost);
        profile_add_cost(profile, whole->cost, cost);
    }
}

void profile_supply_sites(struct profile *profile) {
    if (profile->site_contexts != NULL) {
        return;
    }
    for (uint32_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        uint32_t caller = context->parent != PROFILE_NONE ? profile->contexts[context->parent].function : PROFILE_NONE;
        struct profile_site_context part = {context->parent, profile_unplaced_site(profile, caller, context->function),
                                            i, context->calls, profile_new_cost(profile)};
        profile_add_cost(profile, part.cost, context->cost);
        arrput(profile->site_contexts, part);
    }
}

bool profile_has_placed_sites(const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        if (profile->call_sites[i].address != 0) {
            return true;
        }
    }
    return false;
}

const struct site_total *site_totals_of(const struct profile *profile) {
    call_graph_of(profile);
    struct call_graph *graph = profile->call_graph;
    if (graph->sites != NULL) {
        return graph->sites;
    }
    size_t events = profile->row_events;
    graph->sites = arena_allocate(&graph->arena, arrlenu(profile->call_sites) * sizeof *graph->sites);
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        graph->sites[i].inclusive = arena_allocate(&graph->arena, events * sizeof(uint64_t));
    }
    uint64_t *inclusive = xcalloc(arrlenu(profile->site_contexts), events * sizeof *inclusive);
    for (size_t i = arrlenu(profile->site_contexts); i-- > 0;) {
        const struct profile_site_context *node = &profile->site_contexts[i];
        struct site_total *total = &graph->sites[node->site];
        profile_add_cost(profile, inclusive + i * events, node->cost);
        if (node->parent != PROFILE_NONE) {
            profile_add_cost(profile, inclusive + node->parent * events, inclusive + i * events);
        }
        total->calls += node->calls;
        total->is_recursive |= graph->is_recursive[node->context];
        if (!graph->is_recursive[node->context]) {
            profile_add_cost(profile, total->inclusive, inclusive + i * events);
        }
    }
    for (uint32_t i = 0; i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        profile_apply_correction(profile, (struct correction_target){site->caller, site->callee, i},
                                 graph->sites[i].inclusive);
    }
    free(inclusive);
    return graph->sites;
}
