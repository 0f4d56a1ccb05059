#include "report/views.h"

#include "base/text.h"
#include "profile/select.h"
#include "report/causes.h"
#include "report/disassemble.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { SUMMARY_IMAGES = 5, SUMMARY_FUNCTIONS = 12, SUMMARY_TASKS = 5, SUMMARY_PARTS = 20, VIEW_ROWS = 40 };

void report_add_heading(const struct profile *profile, struct document *document) {
    char *line = text_shell_line(profile->command, arrlenu(profile->command));
    document_add(document, BLOCK_HEADING, "tally %s%s%s", profile->collector, *line != '\0' ? ": " : "", line);
    free(line);
    if (profile->exit_signal != 0) {
        document_add(document, BLOCK_LINE, "Killed by signal %d (%s).", profile->exit_signal,
                     strsignal(profile->exit_signal));
    } else if (profile->exit_code != 0) {
        document_add(document, BLOCK_LINE, "Exited with status %d.", profile->exit_code);
    }
}

void report_add_remarks(const struct profile *profile, struct document *document) {
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_NOTE]); i++) {
        document_add(document, BLOCK_NOTE, "%s", profile->remarks[REMARK_NOTE][i]);
    }
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_VARIES]); i++) {
        document_add(document, BLOCK_NOTE, "Can still vary: %s", profile->remarks[REMARK_VARIES][i]);
    }
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_WARNING]); i++) {
        document_add(document, BLOCK_WARNING, "%s", profile->remarks[REMARK_WARNING][i]);
    }
    if (!profile->complete) {
        document_add(document, BLOCK_WARNING, "the profile is incomplete");
    }
}

struct table_plan {
    const struct profile *profile;
    const struct listing *listing;
    const struct figures *figures;
    bool is_data;
    struct table *table;
};

static bool shows_field(const struct table_plan *plan, const struct listing_field *field) {
    return field->key != NULL && (plan->is_data || !field->is_data);
}

static bool shows_share(const struct table_plan *plan, const struct figure *figure) {
    return !plan->is_data && figure->rate == NULL &&
           (figure->event == plan->figures->lead || plan->profile->events[figure->event].source == SOURCE_SAMPLED);
}

static bool shows_inclusive(const struct table_plan *plan, const struct figure *figure) {
    return plan->listing->has_inclusive && figure->rate == NULL &&
           (plan->is_data || figure->event == plan->figures->lead);
}

static bool shows_cause(const struct table_plan *plan) {
    return !plan->is_data && causes_apply(plan->profile) &&
           plan->figures->lead == profile_find_event(plan->profile, CYCLES_EVENT);
}

static void add_columns(const struct table_plan *plan) {
    const struct listing_kind *kind = plan->listing->kind;
    struct table *table = plan->table;
    unsigned inclusive = profile_has_inexact_calls(plan->profile) && kind != &opcode_listing ? COLUMN_APPROXIMATE : 0;
    for (size_t i = 0; i < plan->figures->count; i++) {
        const struct figure *figure = &plan->figures->columns[i];
        unsigned flags = figure->event == plan->figures->lead ? COLUMN_NUMBER : COLUMN_OPTIONAL;
        const char *name = figure_title(figure, plan->profile);
        table_column(table, name, flags | (kind == &call_listing ? inclusive : 0));
        if (shows_share(plan, figure)) {
            table_column(table, "share", flags);
        }
        if (shows_inclusive(plan, figure)) {
            table_column(table, plan->is_data ? arena_format(table->arena, "inclusive_%s", name) : "inclusive",
                         flags | inclusive);
        }
    }
    if (shows_cause(plan)) {
        table_column(table, "main cause", COLUMN_TEXT | COLUMN_OPTIONAL);
    }
    if (plan->listing->has_calls) {
        table_column(table, "call_count", COLUMN_NUMBER);
    }
    for (int i = 0; i < 2 * LISTING_FIELDS; i++) {
        const struct listing_field *field = i < LISTING_FIELDS ? &kind->numbers[i] : &kind->labels[i - LISTING_FIELDS];
        if (shows_field(plan, field)) {
            table_column(table, field->key, field->flags);
        }
    }
    table_column(table, kind->singular, listing_name_flags(kind));
}

static void add_figure_cells(const struct table_plan *plan, const struct figure *figure,
                             const struct listing_row *row) {
    figure_add_cell(figure, plan->profile, row->cost, plan->table);
    if (shows_share(plan, figure)) {
        const struct profile_event *event = &plan->profile->events[figure->event];
        uint64_t whole = plan->listing->kind->ignores_filters ? profile_event_whole(event) : event->total;
        table_percent(plan->table, (double)row->cost[figure->event], (double)whole);
    }
    if (shows_inclusive(plan, figure)) {
        table_count(plan->table, row->inclusive[figure->event]);
    }
}

/* The code of a function that was merged ran for its other names too. */
static void add_function_cell(struct table *table, const struct profile *profile,
                              const struct profile_function *function) {
    size_t count = arrlenu(function->aliases);
    if (count == 0) {
        table_text(table, function->name);
    } else if (count <= 2) {
        table_format(table, "%s (also %s%s%s)", function->name, function->aliases[0], count == 2 ? ", " : "",
                     count == 2 ? function->aliases[1] : "");
    } else {
        table_format(table, "%s (also %s and %zu more)", function->name, function->aliases[0], count - 1);
    }
    table_link(table, function->name, profile->images[function->image].name);
}

static void add_row(const struct table_plan *plan, const struct listing_row *row) {
    const struct listing_kind *kind = plan->listing->kind;
    struct table *table = plan->table;
    for (size_t i = 0; i < plan->figures->count; i++) {
        add_figure_cells(plan, &plan->figures->columns[i], row);
    }
    if (shows_cause(plan)) {
        table_text(table, causes_main(plan->profile, NULL, plan->profile, row->cost, table->arena));
    }
    if (plan->listing->has_calls) {
        listing_row_lacks_calls(plan->listing, row) ? table_blank(table) : table_count(table, row->calls);
    }
    for (int i = 0; i < LISTING_FIELDS; i++) {
        if (shows_field(plan, &kind->numbers[i])) {
            kind->numbers[i].is_identifier && row->numbers[i] == 0 && kind->is_of_scripts ? table_blank(table)
            : kind->numbers[i].is_identifier ? table_format(table, "%" PRIu64, row->numbers[i])
                                             : table_count(table, row->numbers[i]);
        }
    }
    for (int i = 0; i < LISTING_FIELDS; i++) {
        if (shows_field(plan, &kind->labels[i])) {
            table_text(table, row->labels[i]);
        }
    }
    if (listing_is_by_line(kind) && !plan->is_data && row->numbers[0] != 0) {
        table_format(table, "%s:%" PRIu64, row->name, row->numbers[0]);
    } else if ((kind == &function_listing || kind == &call_listing) && !plan->is_data) {
        add_function_cell(table, plan->profile, &plan->profile->functions[row->function]);
    } else {
        table_text(table, row->name);
    }
}

void report_add_table(const struct profile *profile, struct listing *listing, const struct figures *figures,
                      const struct report_options *options, size_t usual_rows, struct document *document) {
    struct table_plan plan = {listing->profile != NULL ? listing->profile : profile, listing, figures,
                              report_is_data(options), document_table(document)};
    listing_sort(listing, figures->order, figures->lead);
    add_columns(&plan);
    size_t limit = report_limit(options, usual_rows);
    for (size_t i = 0; i < arrlenu(listing->rows) && i < limit; i++) {
        add_row(&plan, &listing->rows[i]);
    }
    plan.table->omitted = arrlenu(listing->rows) - table_rows(plan.table);
}

bool report_add_listing(const struct profile *profile, const struct listing_kind *kind,
                        const struct report_options *options, size_t usual_rows, struct document *document,
                        struct error *error) {
    struct listing listing;
    struct figures figures;
    bool ok = listing_build(&listing, kind, profile, error);
    if (ok && listing.rows != NULL && (ok = figures_choose(&figures, profile, options, error))) {
        report_add_table(profile, &listing, &figures, options, usual_rows, document);
    }
    listing_free(&listing);
    return ok;
}

static void add_event_total(struct table *table, const struct profile_event *event) {
    event->unmeasured == NULL ? table_count(table, event->total) : table_blank(table);
    table_text(table, event->name);
    const char *source = profile_source_names[event->source];
    if (event->unmeasured != NULL) {
        table_format(table, "not measured: %s", event->unmeasured);
    } else if (event->source == SOURCE_SAMPLED && event->total > 0) {
        /* The 95% interval of a share is widest at one half: 1.96 * sqrt(0.5 * 0.5 / samples). */
        table_format(table, "%s; shares are within ±%.1f points, 19 times in 20", source,
                     98 / sqrt((double)event->total));
    } else if (arrlenu(event->runs) > 1) {
        char buffer[COUNT_TEXT_SIZE];
        table_format(table, "%s; spread %s over %zu runs", source, text_count(profile_event_spread(event), buffer),
                     arrlenu(event->runs));
    } else {
        table_format(table, "%s%s%s", source, event->unit != NULL ? ", in " : "",
                     event->unit != NULL ? event->unit : "");
    }
}

static void add_totals(const struct profile *profile, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, "total", COLUMN_NUMBER);
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "source", COLUMN_NAME | COLUMN_DIM);
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        if (cause_of_event(profile->events[i].name) == NULL || !causes_apply(profile)) {
            add_event_total(table, &profile->events[i]);
        }
    }
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        if (hit_rate_applies(rate, profile)) {
            table_percent(table, hit_rate_of(rate, profile, NULL), 1);
            table_text(table, rate->name);
            table_text(table, profile_source_names[SOURCE_SIMULATED]);
        }
    }
}

bool report_summary(const struct profile *profile, const struct report_options *options, struct document *document,
                    struct error *error) {
    bool has_children = arrlenu(profile->processes) > 1;
    bool has_threads = arrlenu(profile->threads) > arrlenu(profile->processes) && arrlenu(profile->threads) > 1;
    const struct {
        const struct listing_kind *kind;
        size_t rows;
    } parts[] = {
        {&region_listing, SUMMARY_PARTS},
        {&group_listing, SUMMARY_PARTS},
        {&opcode_listing, SUMMARY_PARTS},
        {&process_listing, has_children ? SUMMARY_TASKS : 0},
        {&thread_listing, has_threads ? SUMMARY_TASKS : 0},
        {&image_listing, SUMMARY_IMAGES},
        {&function_listing, SUMMARY_FUNCTIONS},
        {&script_function_listing, SUMMARY_FUNCTIONS},
        {&script_line_listing, SUMMARY_FUNCTIONS},
    };
    report_add_heading(profile, document);
    add_totals(profile, document);
    causes_add_to_document(profile, document);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].rows > 0 && !report_add_listing(profile, parts[i].kind, options, parts[i].rows, document, error)) {
            return false;
        }
    }
    report_add_remarks(profile, document);
    return true;
}

static bool keep_calls(const struct profile *profile, struct listing *listing, const struct report_options *options,
                       struct error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        const struct listing_row *row = &listing->rows[i];
        if ((options->callers_of == NULL ||
             function_matches(options->callers_of, &profile->functions[row->function])) &&
            (options->callees_of == NULL || function_matches(options->callees_of, &profile->functions[row->caller]))) {
            listing->rows[kept++] = *row;
        }
    }
    arrsetlen(listing->rows, kept);
    return kept > 0 || fail(error, "the profile has no calls from '%s' to '%s'",
                            options->callees_of != NULL ? options->callees_of : "*",
                            options->callers_of != NULL ? options->callers_of : "*");
}

bool report_prepare_listing(const struct profile *profile, const struct report_options *options,
                            struct listing *listing, struct figures *figures, struct error *error) {
    const struct listing_kind *kind = options->view->listing;
    if (!listing_build(listing, kind, profile, error)) {
        return false;
    }
    if (listing->rows == NULL) {
        return fail(error, "the profile has nothing to show by %s: %s", options->view->name, kind->when_empty);
    }
    return (kind != &call_listing || keep_calls(listing->profile, listing, options, error)) &&
           figures_choose(figures, profile, options, error);
}

/* A view has no table of totals, so one line gives the total that its shares are of, and the sources. */
void report_add_lead(const struct profile *profile, const struct figures *figures, struct document *document) {
    const struct profile_event *lead = &profile->events[figures->lead];
    char buffer[COUNT_TEXT_SIZE];
    report_add_heading(profile, document);
    document_add(document, BLOCK_LINE, "%s %s%s%s in all (%s).%s", text_count(lead->total, buffer),
                 lead->unit != NULL ? lead->unit : "", lead->unit != NULL ? " of " : "", lead->name,
                 profile_source_names[lead->source], figures_caveat(figures, profile));
}

static void add_classes(const struct profile *profile, const struct listing *listing, uint32_t event,
                        struct document *document) {
    struct table *table = document_table(document);
    table_column(table, profile->events[event].name, COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    table_column(table, "class", COLUMN_TEXT);
    for (enum mnemonic_class class = 0; class < CLASS_COUNT; class ++) {
        uint64_t sum = mnemonic_class_total(listing, class, event);
        if (sum != 0 || class == CLASS_VECTOR) {
            table_count(table, sum);
            table_percent(table, (double)sum, (double)profile->events[event].total);
            table_text(table, mnemonic_class_names[class]);
        }
    }
}

bool report_listing(const struct profile *profile, const struct report_options *options, struct document *document,
                    struct error *error) {
    struct listing listing;
    struct figures figures = {0};
    bool ok = report_prepare_listing(profile, options, &listing, &figures, error);
    if (ok) {
        report_add_lead(profile, &figures, document);
        if (listing.kind == &mnemonic_listing && !report_is_data(options)) {
            add_classes(profile, &listing, figures.lead, document);
        }
        report_add_table(profile, &listing, &figures, options, VIEW_ROWS, document);
        if (listing.note != NULL) {
            document_add(document, BLOCK_NOTE, "%s", listing.note);
        }
        report_add_remarks(profile, document);
    }
    listing_free(&listing);
    return ok;
}
