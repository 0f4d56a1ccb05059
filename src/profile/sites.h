/* Call sites, and the calling-context tree that tells them apart. */
#pragma once

#include "profile/profile.h"

/* Finds the site, or adds it, and returns its row. */
uint32_t profile_call_site(struct profile *profile, const struct profile_call_site *site);
/* The same for a call whose place is not known, or with PROFILE_NONE for a caller, the start of a thread. */
uint32_t profile_unplaced_site(struct profile *profile, uint32_t caller, uint32_t callee);

/* Finds or adds the site context that `site` leads to from `parent`, and the context that it is a part of. */
uint32_t profile_site_context(struct profile *profile, uint32_t parent, uint32_t site);
/* Adds to a site context and to its context. `cost` may be NULL. */
void profile_charge_site_context(struct profile *profile, uint32_t row, uint64_t calls, const uint64_t *cost);
/* Gives a profile that has contexts but no sites one unplaced site for each call, so that it reads like any other. */
void profile_supply_sites(struct profile *profile);
/* Whether any site has its place. */
bool profile_has_placed_sites(const struct profile *profile);

struct site_total {
    uint64_t calls;
    /* What ran within them. Calls to a function that was running already add nothing: the outer call holds them. */
    uint64_t *inclusive;
    bool is_recursive; /* some calls were of that kind */
};

/* One for each call site, whatever the filters. Worked out at the first call, and kept with the call graph. */
const struct site_total *site_totals_of(const struct profile *profile);
