#include "report/causes.h"

#include "contract/cycles.h"

#include <math.h>
#include <string.h>

const struct cause causes[] = {
#define X(NAME, name, words) {#name "_cycles", words},
    COUNTS_CAUSES(X)
#undef X
        {0},
};

bool causes_apply(const struct profile *profile) {
    bool has_all = profile_fact(profile, FACT_COST_MODEL) != NULL &&
                   profile_find_event(profile, CYCLES_EVENT) < profile->row_events;
    for (const struct cause *cause = causes; has_all && cause->event != NULL; cause++) {
        has_all = profile_find_event(profile, cause->event) < profile->row_events;
    }
    return has_all;
}

const struct cause *cause_of_event(const char *event) {
    const struct cause *cause = causes;
    while (cause->event != NULL && strcmp(cause->event, event) != 0) {
        cause++;
    }
    return cause->event != NULL ? cause : NULL;
}

static double amount_of(const struct profile *profile, const uint64_t *cost, const char *event) {
    return cost != NULL ? (double)cost[profile_find_event(profile, event)] : 0;
}

/* A share is of the causes that went the way of the whole, so it is never above 100%. */
const char *causes_main(const struct profile *old, const uint64_t *old_cost, const struct profile *new,
                        const uint64_t *new_cost, struct arena *arena) {
    double whole = amount_of(new, new_cost, CYCLES_EVENT) - amount_of(old, old_cost, CYCLES_EVENT);
    double sum = 0, most = 0;
    const char *words = NULL;
    for (const struct cause *cause = causes; whole != 0 && cause->event != NULL; cause++) {
        double change = amount_of(new, new_cost, cause->event) - amount_of(old, old_cost, cause->event);
        change = fmax(0, whole > 0 ? change : -change);
        sum += change;
        words = change > most ? cause->words : words;
        most = fmax(most, change);
    }
    return words != NULL ? arena_format(arena, "%.0f%% %s", 100 * most / sum, words) : NULL;
}

struct ranked_cause {
    const struct cause *cause;
    uint32_t event;
    uint64_t total;
};

static int compare_totals(const void *left, const void *right) {
    const struct ranked_cause *a = left, *b = right;
    return a->total != b->total ? ORDER(b->total, a->total) : ORDER(a->event, b->event);
}

static const char *costliest_function(const struct profile *profile, uint32_t event) {
    const struct profile_function *most = profile->functions;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        most = profile->functions[i].cost[event] > most->cost[event] ? &profile->functions[i] : most;
    }
    return most != NULL && most->cost[event] != 0 ? most->name : NULL;
}

void causes_add_to_document(const struct profile *profile, struct document *document) {
    if (!causes_apply(profile)) {
        return;
    }
    struct ranked_cause ranked[CAUSE_COUNT];
    for (int i = 0; i < CAUSE_COUNT; i++) {
        uint32_t event = profile_find_event(profile, causes[i].event);
        ranked[i] = (struct ranked_cause){&causes[i], event, profile->events[event].total};
    }
    qsort(ranked, CAUSE_COUNT, sizeof *ranked, compare_totals);
    struct table *table = document_table(document);
    table_column(table, CYCLES_EVENT, COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    table_column(table, "cause", COLUMN_TEXT);
    table_column(table, "event", COLUMN_TEXT | COLUMN_DIM | COLUMN_OPTIONAL);
    table_column(table, "most in", COLUMN_FUNCTION);
    uint64_t cycles = profile->events[profile_find_event(profile, CYCLES_EVENT)].total;
    for (const struct ranked_cause *row = ranked; row < ranked + CAUSE_COUNT && row->total != 0; row++) {
        table_count(table, row->total);
        table_percent(table, (double)row->total, (double)cycles);
        table_text(table, row->cause->words);
        table_text(table, row->cause->event);
        table_text(table, costliest_function(profile, row->event));
    }
}
