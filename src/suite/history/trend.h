/* Each benchmark's course through a history, for one event. Amounts are per iteration. */
#pragma once

#include "suite/history/store.h"

struct point {
    const struct record *record;
    const struct recorded *recorded;
    size_t place;               /* of its commit, from 0 */
    double amount;              /* NaN if it was not measured */
    double change;              /* from the measured point before; NaN if there is none that can be compared */
    const char *other_settings; /* the keys of those that differ from that point's, as a list; or NULL */
    bool is_step;               /* the change is larger than the benchmark's limit, up or down */
};

struct trend {
    const char *name;
    struct point *points;             /* stb_ds array; some were measured */
    const struct point *last;         /* of those */
    const struct point *first;        /* the earliest with the settings of that one, and no others between */
    const struct point *largest_step; /* or NULL */
    struct threshold limit;
    /* How much rises within the limit have added since `creep_start`, where their sum was lowest. */
    double creep;
    const struct point *creep_start;
    bool creeps; /* that is over the limit for creep */
};

/* Starts zeroed but for the first four fields. */
struct trends {
    const struct history *history;
    const char *event;
    const char **patterns;               /* stb_ds array; NULL for all benchmarks */
    const struct threshold *creep_limit; /* NULL for each benchmark's own limit */

    struct trend *list;
    const struct record **commits; /* stb_ds array, by place */
    enum profile_source source;
    struct arena arena;
};

/* Fails if no benchmark matches and has the event. Free them even then. */
bool trends_find(struct trends *trends, struct error *error);
void trends_free(struct trends *trends);
/* The measured point before one, or NULL. */
const struct point *trend_before(const struct trend *trend, const struct point *point);
