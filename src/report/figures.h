/* Which figures a table shows: events, and the hit rates worked out from them. */
#pragma once

#include "report/listing.h"
#include "report/report.h"

/* The share of accesses that a simulated cache served. Each side sums events; the lists end in NULL. */
struct hit_rate {
    const char *name;
    const char *misses[4], *accesses[4];
};

/* Ends in {0}. */
extern const struct hit_rate hit_rates[];

bool hit_rate_applies(const struct hit_rate *rate, const struct profile *profile);
/* From 0 to 1, or NaN with no accesses. `cost` is NULL for the totals. */
double hit_rate_of(const struct hit_rate *rate, const struct profile *profile, const uint64_t *cost);

struct figure {
    const struct hit_rate *rate; /* or NULL, for an event */
    uint32_t event;
};

struct figures {
    struct figure columns[PROFILE_MAX_ROW_EVENTS + 4];
    size_t count;
    uint32_t lead; /* the event that rows are sorted by */
    enum listing_order order;
};

/* Follows --columns and --sort. Fails if they name what the profile's rows lack. */
bool figures_choose(struct figures *figures, const struct profile *profile, const struct report_options *options,
                    struct error *error);
/* The same without the hit rates. */
bool figures_choose_events(struct figures *figures, const struct profile *profile, const struct report_options *options,
                           struct error *error);
/* Fails, naming the choices, unless the profile has a measured total of that event. */
bool find_measured_event(const struct profile *profile, const char *name, uint32_t *event, struct error *error);

const char *figure_title(const struct figure *figure, const struct profile *profile);
void figure_add_cell(const struct figure *figure, const struct profile *profile, const uint64_t *cost,
                     struct table *table);
/* A sentence, after a space, if any of the figures is simulated; else "". */
const char *figures_caveat(const struct figures *figures, const struct profile *profile);
