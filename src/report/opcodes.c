#include "report/opcodes.h"

#include "base/text.h"
#include "report/views.h"

#include <string.h>

enum { OPCODE_ROWS = 25, PAIR_ROWS = 10, FUNCTION_ROWS = 12 };

struct summary {
    const struct profile *profile;
    const struct report_options *options;
    struct document *document;
    struct figures figures;
    double executions, reductions; /* 0 where there are none */
};

/* A rate is the same however many executions it is shared among. */
static void add_figure(const struct summary *summary, struct table *table, const struct figure *figure,
                       const uint64_t *cost, double divisor) {
    if (figure->rate != NULL) {
        figure_add_cell(figure, summary->profile, cost, table);
    } else {
        table_real(table, (double)cost[figure->event] / divisor, 2);
    }
}

static void add_totals(const struct summary *summary) {
    const struct profile *profile = summary->profile;
    struct table *table = document_table(summary->document);
    table_column(table, "total", COLUMN_NUMBER);
    if (summary->executions > 0) {
        table_column(table, "per opcode", COLUMN_NUMBER);
    }
    if (summary->reductions > 0) {
        table_column(table, "per reduction", COLUMN_NUMBER);
    }
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "source", COLUMN_TEXT | COLUMN_DIM);
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        const struct profile_event *event = &profile->events[i];
        if (event->unmeasured != NULL) {
            document_add(summary->document, BLOCK_NOTE, "No %s: %s.", event->name, event->unmeasured);
            continue;
        }
        table_count(table, event->total);
        if (summary->executions > 0) {
            table_real(table, (double)event->total / summary->executions, 2);
        }
        if (summary->reductions > 0) {
            table_real(table, (double)event->total / summary->reductions, 2);
        }
        table_text(table, event->name);
        table_text(table, profile_source_names[event->source]);
    }
}

static void add_groups(const struct summary *summary) {
    const struct profile *profile = summary->profile;
    double divisor = summary->reductions > 0 ? summary->reductions : summary->executions;
    uint32_t lead = summary->figures.lead;
    if (profile->groups == NULL) {
        return;
    }
    document_add(summary->document, BLOCK_HEADING, "Inside and outside the loop, in all and per %s",
                 summary->reductions > 0 ? "reduction" : "opcode");
    struct table *table = document_table(summary->document);
    table_column(table, profile->events[lead].name, COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    for (size_t i = 0; i < summary->figures.count; i++) {
        table_column(table, figure_title(&summary->figures.columns[i], summary->profile),
                     COLUMN_AVERAGE | (i ? COLUMN_OPTIONAL : COLUMN_NUMBER));
    }
    table_column(table, "group", COLUMN_NAME);
    for (size_t row = 0; row < arrlenu(profile->groups); row++) {
        const struct profile_group *group = &profile->groups[row];
        table_count(table, group->cost[lead]);
        table_percent(table, (double)group->cost[lead], (double)profile->events[lead].total);
        for (size_t i = 0; i < summary->figures.count; i++) {
            add_figure(summary, table, &summary->figures.columns[i], group->cost, divisor);
        }
        table_text(table, group->name);
    }
}

static void add_opcode_row(const struct summary *summary, struct table *table, const char *name, uint64_t executions,
                           const uint64_t *cost) {
    uint32_t lead = summary->figures.lead;
    table_count(table, executions);
    table_percent(table, (double)cost[lead], (double)profile_event_whole(&summary->profile->events[lead]));
    for (size_t i = 0; i < summary->figures.count; i++) {
        add_figure(summary, table, &summary->figures.columns[i], cost, (double)executions);
    }
    table_text(table, name);
}

static void add_opcodes(const struct summary *summary, struct listing *listing, bool is_inclusive) {
    const struct figures *figures = &summary->figures;
    document_add(summary->document, BLOCK_HEADING, "Per execution, %s",
                 is_inclusive ? "including what the handler calls" : "inside the handler");
    struct table *table = document_table(summary->document);
    table_column(table, "executions", COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    for (size_t i = 0; i < figures->count; i++) {
        table_column(table, figure_title(&figures->columns[i], summary->profile),
                     COLUMN_AVERAGE | (i ? COLUMN_OPTIONAL : COLUMN_NUMBER));
    }
    table_column(table, "opcode", COLUMN_NAME);

    uint64_t sum[PROFILE_MAX_ROW_EVENTS] = {0};
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        profile_add_cost(summary->profile, sum, is_inclusive ? listing->rows[i].inclusive : listing->rows[i].cost);
    }
    add_opcode_row(summary, table, "(all)", summary->executions, sum);
    listing_sort(listing, is_inclusive && figures->order == BY_COST ? BY_INCLUSIVE : figures->order, figures->lead);
    size_t limit = report_limit(summary->options, is_inclusive ? OPCODE_ROWS / 2 : OPCODE_ROWS);
    for (size_t i = 0; i < arrlenu(listing->rows) && i < limit; i++) {
        const struct listing_row *row = &listing->rows[i];
        add_opcode_row(summary, table, row->name, row->numbers[0], is_inclusive ? row->inclusive : row->cost);
    }
    table->omitted = arrlenu(listing->rows) + 1 - table_rows(table);
}

static int compare_pairs(const void *left, const void *right) {
    const struct profile_opcode_pair *a = left, *b = right;
    return a->executions != b->executions ? ORDER(b->executions, a->executions)
           : a->first != b->first         ? ORDER(a->first, b->first)
                                          : ORDER(a->second, b->second);
}

struct profile_opcode_pair *opcode_pairs_sorted(const struct profile *profile) {
    size_t count = arrlenu(profile->opcode_pairs);
    struct profile_opcode_pair *pairs = xcalloc(count, sizeof *pairs);
    qsort(memcpy(pairs, profile->opcode_pairs, count * sizeof *pairs), count, sizeof *pairs, compare_pairs);
    return pairs;
}

static void add_pairs(const struct summary *summary) {
    const struct profile *profile = summary->profile;
    size_t count = arrlenu(profile->opcode_pairs), limit = report_limit(summary->options, PAIR_ROWS);
    if (count == 0) {
        return;
    }
    struct profile_opcode_pair *pairs = opcode_pairs_sorted(profile);
    document_add(summary->document, BLOCK_HEADING, "Commonest pairs");
    struct table *table = document_table(summary->document);
    table_column(table, "executions", COLUMN_NUMBER);
    table_column(table, "of all", COLUMN_NUMBER);
    table_column(table, "of first", COLUMN_OPTIONAL);
    table_column(table, "first", COLUMN_NAME);
    table_column(table, "second", COLUMN_NAME);
    for (size_t i = 0; i < count && i < limit; i++) {
        table_count(table, pairs[i].executions);
        table_percent(table, (double)pairs[i].executions, summary->executions);
        table_percent(table, (double)pairs[i].executions, (double)profile->opcodes[pairs[i].first].executions);
        table_text(table, profile->opcodes[pairs[i].first].name);
        table_text(table, profile->opcodes[pairs[i].second].name);
    }
    table->omitted = count - table_rows(table);
    free(pairs);
}

static double total_of(const struct profile *profile, const char *name) {
    uint32_t event = profile_find_event(profile, name);
    return event != PROFILE_NONE && profile->events[event].unmeasured == NULL ? (double)profile->events[event].total
                                                                              : 0;
}

void report_json_averages(struct json *json, const struct profile *profile, const uint64_t *cost) {
    static const struct {
        const char *key, *divisor;
    } averages[] = {{"per_opcode", "opcodes"}, {"per_reduction", "reductions"}};
    size_t events = cost != NULL ? profile->row_events : arrlenu(profile->events);
    for (size_t i = 0; i < COUNT_OF(averages); i++) {
        double divisor = total_of(profile, averages[i].divisor);
        if (divisor == 0) {
            continue;
        }
        json_begin_object(json, averages[i].key);
        for (size_t index = 0; index < events; index++) {
            const struct profile_event *event = &profile->events[index];
            if (event->unmeasured == NULL) {
                json_real(json, event->name, (double)(cost != NULL ? cost[index] : event->total) / divisor);
            }
        }
        json_end_object(json);
    }
}

bool report_opcodes(const struct profile *profile, const struct report_options *options, struct document *document,
                    struct error *error) {
    struct summary summary = {.profile = profile,
                              .options = options,
                              .document = document,
                              .executions = total_of(profile, "opcodes"),
                              .reductions = total_of(profile, "reductions")};
    struct listing listing;
    bool ok = listing_build(&listing, &opcode_listing, profile, error) &&
              figures_choose(&summary.figures, profile, options, error);
    if (ok) {
        report_add_heading(profile, document);
        if (profile_fact(profile, "runtime") != NULL) {
            document_add(document, BLOCK_LINE, "Interpreter: %s", profile_fact(profile, "runtime"));
        }
        add_totals(&summary);
        add_groups(&summary);
        if (listing.rows != NULL) {
            add_opcodes(&summary, &listing, false);
            add_opcodes(&summary, &listing, true);
        }
        add_pairs(&summary);
        ok = report_add_listing(profile, &function_listing, options, FUNCTION_ROWS, document, error);
        report_add_remarks(profile, document);
    }
    listing_free(&listing);
    return ok;
}

static void add_ir_opcodes(const struct profile *profile, const struct report_options *options, struct listing *listing,
                           struct document *document) {
    struct table *table = document_table(document);
    table_column(table, "executions", COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    table_column(table, "IR opcode", COLUMN_NAME);
    listing_sort(listing, BY_COST, 0);
    for (size_t i = 0; i < arrlenu(listing->rows) && i < report_limit(options, OPCODE_ROWS); i++) {
        table_count(table, listing->rows[i].numbers[0]);
        table_percent(table, (double)listing->rows[i].numbers[0], (double)profile_event_whole(&profile->events[0]));
        table_text(table, listing->rows[i].name);
    }
    table->omitted = arrlenu(listing->rows) - table_rows(table);
}

bool report_ir(const struct profile *profile, const struct report_options *options, struct document *document,
               struct error *error) {
    struct listing listing;
    bool ok = listing_build(&listing, &opcode_listing, profile, error);
    if (ok) {
        report_add_heading(profile, document);
        add_totals(&(struct summary){.profile = profile, .document = document});
        add_ir_opcodes(profile, options, &listing, document);
        ok = report_add_listing(profile, &function_listing, options, FUNCTION_ROWS, document, error);
        report_add_remarks(profile, document);
    }
    listing_free(&listing);
    return ok;
}
