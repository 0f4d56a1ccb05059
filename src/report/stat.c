#include "report/stat.h"

#include "base/text.h"
#include "lib/events.h"
#include "lib/probe_print.h"
#include "profile/statistics.h"
#include "report/views.h"

#include <math.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Both events have the same suffix, and the same source. */
static const struct ratio {
    const char *over, *under, *key, *wording;
    bool is_percent;
} ratios[] = {
    {"task-clock", "wall-time", "cpus_used", "CPUs used", false},
    {"instructions", "cycles", "instructions_per_cycle", "per cycle", false},
    {"branch-misses", "branches", "branch_miss_rate", "of branches", true},
    {"cache-misses", "cache-references", "cache_miss_rate", "of references", true},
    {"L1-dcache-load-misses", "L1-dcache-loads", "l1_load_miss_rate", "of loads", true},
    {"LLC-load-misses", "LLC-loads", "llc_load_miss_rate", "of loads", true},
    {"dTLB-load-misses", "dTLB-loads", "dtlb_load_miss_rate", "of loads", true},
    {"stalled-cycles-frontend", "cycles", "frontend_stall_rate", "of cycles", true},
    {"stalled-cycles-backend", "cycles", "backend_stall_rate", "of cycles", true},
};

/* Hardware events count user mode by default, so ":u" says nothing. */
static const char *suffix_of(const struct profile_event *event) {
    const char *suffix = event->name + strcspn(event->name, ":");
    return strcasecmp(suffix, ":u") == 0 ? "" : suffix;
}

static bool is_measured(const struct profile_event *event, const char *name) {
    unsigned modes;
    return event->unmeasured == NULL && event->source != SOURCE_SAMPLED &&
           strcmp(tally_event_plain_name(event->name, &modes), name) == 0;
}

static const struct ratio *find_ratio(const struct profile *profile, const struct profile_event *over, double *value) {
    for (const struct ratio *ratio = ratios; ratio < ratios + COUNT_OF(ratios); ratio++) {
        for (size_t i = 0; is_measured(over, ratio->over) && i < arrlenu(profile->events); i++) {
            const struct profile_event *under = &profile->events[i];
            if (is_measured(under, ratio->under) && under->source == over->source && under->total != 0 &&
                strcasecmp(suffix_of(over), suffix_of(under)) == 0) {
                *value = (double)over->total / (double)under->total;
                return ratio;
            }
        }
    }
    return NULL;
}

void report_json_ratios(struct json *json, const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        double value;
        const struct ratio *ratio = find_ratio(profile, &profile->events[i], &value);
        for (size_t earlier = 0; ratio != NULL && earlier < i; earlier++) {
            double other;
            bool is_same = find_ratio(profile, &profile->events[earlier], &other) == ratio &&
                           strcmp(suffix_of(&profile->events[earlier]), suffix_of(&profile->events[i])) == 0;
            ratio = is_same ? NULL : ratio;
        }
        if (ratio != NULL) {
            char *key = xformat("%s%s", ratio->key, suffix_of(&profile->events[i]));
            json_real(json, key, value);
            free(key);
        }
    }
}

struct cell report_amount(const struct profile_event *event, struct arena *arena) {
    char time[TALLY_FIGURE_SIZE];
    double total = (double)event->total;
    const char *unit = event->unit != NULL ? event->unit : "";
    const char *text = strcmp(unit, "ns") == 0      ? arena_text(arena, tally_format_ns(time, total))
                       : strcmp(unit, "bytes") != 0 ? NULL
                       : total < MIB                ? arena_format(arena, "%.1f KiB", total / KIB)
                                                    : arena_format(arena, "%.1f MiB", total / MIB);
    return text != NULL ? (struct cell){.kind = CELL_TEXT, .text = text}
                        : (struct cell){.kind = CELL_COUNT, .count = event->total};
}

static void add_row(struct table *table, const struct profile *profile, const struct profile_event *event) {
    table_cell(table, report_amount(event, table->arena));
    struct estimate mean = statistics_mean(event->runs);
    if (profile->events[0].runs != NULL) {
        event->total != 0 && isfinite(mean.margin) ? table_format(table, "±%.1f%%", 100 * mean.margin / mean.value)
                                                   : table_blank(table);
    }
    table_text(table, event->name);
    const char *source = profile_source_names[event->source];
    event->counted_share < 1 ? table_format(table, "%s, scaled from %.0f%%", source, 100 * event->counted_share)
                             : table_text(table, source);
    double value;
    const struct ratio *ratio = find_ratio(profile, event, &value);
    if (ratio == NULL) {
        table_blank(table);
    } else {
        table_format(table, "%.2f%s %s", ratio->is_percent ? 100 * value : value, ratio->is_percent ? "%" : "",
                     ratio->wording);
    }
}

/* One note for each cause, since most machines without one hardware event lack them all. */
static void add_unmeasured(const struct profile *profile, struct document *document) {
    for (size_t first = 0; first < arrlenu(profile->events); first++) {
        const char *cause = profile->events[first].unmeasured;
        char *names = NULL;
        for (size_t i = 0; cause != NULL && i < arrlenu(profile->events); i++) {
            const struct profile_event *event = &profile->events[i];
            if (event->unmeasured != NULL && strcmp(event->unmeasured, cause) == 0) {
                text_append_item(&names, event->name);
                cause = i < first ? NULL : cause;
            }
        }
        if (cause != NULL) {
            document_add(document, BLOCK_NOTE, "Not measured (%s): %s.", names, cause);
        }
        free(names);
    }
}

static void add_data(const struct profile *profile, struct table *table) {
    static const char *const titles[] = {"event", "total", "margin", "unit", "source", "counted_share"};
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        table_column(table, titles[i], COLUMN_TEXT);
    }
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        const struct profile_event *event = &profile->events[i];
        table_text(table, event->name);
        event->unmeasured == NULL ? table_count(table, event->total) : table_blank(table);
        table_real(table, statistics_mean(event->runs).margin, 1);
        table_text(table, event->unit);
        table_text(table, profile_source_names[event->source]);
        table_real(table, event->unmeasured == NULL ? event->counted_share : NAN, 4);
    }
}

bool report_stat(const struct profile *profile, const struct report_options *options, struct document *document,
                 struct error *error) {
    (void)error;
    if (report_is_data(options)) {
        add_data(profile, document_table(document));
        return true;
    }
    size_t runs = profile->events != NULL ? arrlenu(profile->events[0].runs) : 0;
    report_add_heading(profile, document);
    struct table *table = document_table(document);
    table_column(table, runs > 0 ? "mean" : "total", COLUMN_NUMBER);
    if (runs > 0) {
        table_column(table, "margin", COLUMN_NUMBER);
    }
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "source", COLUMN_TEXT | COLUMN_DIM);
    table_column(table, "ratio", COLUMN_TEXT | COLUMN_OPTIONAL);
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        if (profile->events[i].unmeasured == NULL) {
            add_row(table, profile, &profile->events[i]);
        }
    }
    if (runs > 0) {
        document_add(document, BLOCK_NOTE, "Means of %zu runs, with their 95%% confidence intervals.", runs);
    }
    add_unmeasured(profile, document);
    report_add_remarks(profile, document);
    return true;
}
