#include "report/figures.h"

#include "base/text.h"
#include "report/causes.h"

#include <math.h>
#include <string.h>

const struct hit_rate hit_rates[] = {
    {"i1_hit_rate", {"i1_misses"}, {"instructions"}},
    {"d1_hit_rate", {"d1_read_misses", "d1_write_misses"}, {"data_reads", "data_writes"}},
    {"ll_hit_rate",
     {"ll_instruction_misses", "ll_read_misses", "ll_write_misses"},
     {"i1_misses", "d1_read_misses", "d1_write_misses"}},
    {0},
};

/* What a table shows of a profile that has too many events to show them all. */
static const char *const usual_counts[] = {"instructions", "loads", "stores", "branches", NULL};
static const char *const usual_cache[] = {"instructions", "estimated_cycles", "d1_hit_rate", "ll_hit_rate",
                                          "i1_hit_rate",  "memory_bytes",     NULL};
static const char *const usual_cycles[] = {CYCLES_EVENT, "instructions", "mispredictions", "d1_hit_rate", NULL};
enum { MOST_USUAL_EVENTS = 6 };

static const char *const order_names[] = {[BY_INCLUSIVE] = "inclusive", [BY_CALLS] = "call_count", [BY_NAME] = "name"};

static bool has_row_events(const struct profile *profile, const char *const *names) {
    for (; *names != NULL; names++) {
        if (profile_find_event(profile, *names) >= profile->row_events) {
            return false;
        }
    }
    return true;
}

bool hit_rate_applies(const struct hit_rate *rate, const struct profile *profile) {
    bool is_simulated = false; /* a quick way out, since JSON asks for every row */
    for (uint32_t event = 0; event < profile->row_events; event++) {
        is_simulated |= profile->events[event].source == SOURCE_SIMULATED;
    }
    return is_simulated && has_row_events(profile, rate->misses) && has_row_events(profile, rate->accesses);
}

static double sum_events(const struct profile *profile, const char *const *names, const uint64_t *cost) {
    uint64_t sum = 0;
    for (; *names != NULL; names++) {
        uint32_t event = profile_find_event(profile, *names);
        sum += cost != NULL ? cost[event] : profile->events[event].total;
    }
    return (double)sum;
}

double hit_rate_of(const struct hit_rate *rate, const struct profile *profile, const uint64_t *cost) {
    double misses = sum_events(profile, rate->misses, cost);
    double accesses = sum_events(profile, rate->accesses, cost);
    return accesses == 0 ? NAN : fmax(0, 1 - misses / accesses); /* an access that spans two lines can miss twice */
}

bool find_measured_event(const struct profile *profile, const char *name, uint32_t *event, struct error *error) {
    *event = profile_find_event(profile, name);
    if (*event != PROFILE_NONE) {
        const char *reason = profile->events[*event].unmeasured;
        return reason == NULL || fail(error, "%s was not measured: %s", name, reason);
    }
    char *names = NULL;
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        text_append_item(&names, profile->events[i].name);
    }
    fail(error, "the profile has no event '%s'; it has %s", name, names != NULL ? names : "none");
    free(names);
    return false;
}

const char *figure_title(const struct figure *figure, const struct profile *profile) {
    return figure->rate != NULL ? figure->rate->name : profile->events[figure->event].name;
}

void figure_add_cell(const struct figure *figure, const struct profile *profile, const uint64_t *cost,
                     struct table *table) {
    figure->rate != NULL ? table_percent(table, hit_rate_of(figure->rate, profile, cost), 1)
                         : table_count(table, cost[figure->event]);
}

const char *figures_caveat(const struct figures *figures, const struct profile *profile) {
    for (size_t i = 0; i < figures->count; i++) {
        if (figures->columns[i].rate != NULL || profile->events[figures->columns[i].event].source == SOURCE_SIMULATED) {
            return causes_apply(profile) ? " Cycles, mispredictions and cache figures are simulated."
                                         : " Cache figures are simulated.";
        }
    }
    return "";
}

static bool find_row_event(const struct profile *profile, const char *name, uint32_t *event, struct error *error) {
    return find_measured_event(profile, name, event, error) &&
           (*event < profile->row_events || fail(error, "%s is known only for the whole run", name));
}

static void add_figure(struct figures *figures, struct figure figure) {
    for (size_t i = 0; i < figures->count; i++) {
        if (figures->columns[i].rate == figure.rate && figures->columns[i].event == figure.event) {
            return;
        }
    }
    figures->columns[figures->count++] = figure;
}

static bool add_named(struct figures *figures, const struct profile *profile, const char *name, struct error *error) {
    struct figure figure = {.event = PROFILE_NONE};
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        figure.rate = strcmp(rate->name, name) == 0 && hit_rate_applies(rate, profile) ? rate : figure.rate;
    }
    if (figure.rate == NULL && !find_row_event(profile, name, &figure.event, error)) {
        return false;
    }
    add_figure(figures, figure);
    return true;
}

static void add_all(struct figures *figures, const struct profile *profile) {
    for (uint32_t event = 0; event < profile->row_events; event++) {
        if (profile->events[event].unmeasured == NULL) {
            add_figure(figures, (struct figure){.event = event});
        }
    }
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        if (hit_rate_applies(rate, profile)) {
            add_figure(figures, (struct figure){rate, PROFILE_NONE});
        }
    }
}

static void add_usual(struct figures *figures, const struct profile *profile) {
    if (profile->row_events <= MOST_USUAL_EVENTS || profile->events[0].source != SOURCE_EXACT ||
        !has_row_events(profile, usual_counts)) {
        add_all(figures, profile);
        return;
    }
    struct error absent;
    const char *const *names = hit_rate_applies(&hit_rates[0], profile) ? usual_cache : usual_counts;
    for (const char *const *name = causes_apply(profile) ? usual_cycles : names; *name != NULL; name++) {
        add_named(figures, profile, *name, &absent);
    }
}

static bool choose_order(struct figures *figures, const struct profile *profile, const char *sort,
                         struct error *error) {
    for (size_t i = figures->count; i-- > 0;) {
        figures->lead = figures->columns[i].rate == NULL ? figures->columns[i].event : figures->lead;
    }
    if (profile->row_events > 0) {
        add_figure(figures, (struct figure){.event = figures->lead}); /* even if only rates were asked for */
    }
    if (sort == NULL) {
        return true;
    }
    for (enum listing_order order = BY_INCLUSIVE; order <= BY_NAME; order++) {
        if (strcmp(sort, order_names[order]) == 0) {
            figures->order = order;
            return order == BY_NAME || profile->contexts != NULL ||
                   (order == BY_INCLUSIVE && profile->opcodes != NULL) ||
                   fail(error, "--sort %s needs a call graph: run the program with --calls", sort);
        }
    }
    if (!find_row_event(profile, sort, &figures->lead, error)) {
        return false;
    }
    add_figure(figures, (struct figure){.event = figures->lead});
    return true;
}

bool figures_choose(struct figures *figures, const struct profile *profile, const struct report_options *options,
                    struct error *error) {
    *figures = (struct figures){0};
    for (size_t i = 0; i < arrlenu(options->events); i++) {
        if (strcmp(options->events[i], "all") == 0) {
            add_all(figures, profile);
        } else if (!add_named(figures, profile, options->events[i], error)) {
            return false;
        }
    }
    if (figures->count == 0) {
        report_is_data(options) ? add_all(figures, profile) : add_usual(figures, profile);
    }
    return choose_order(figures, profile, options->sort, error);
}

bool figures_choose_events(struct figures *figures, const struct profile *profile, const struct report_options *options,
                           struct error *error) {
    if (!figures_choose(figures, profile, options, error)) {
        return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < figures->count; i++) {
        if (figures->columns[i].rate == NULL) {
            figures->columns[kept++] = figures->columns[i];
        }
    }
    figures->count = kept;
    return true;
}
