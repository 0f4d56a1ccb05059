#include "report/comparison.h"

#include "base/text.h"
#include "profile/regions.h"
#include "profile/steadiness.h"
#include "report/hidden_work.h"
#include "report/views.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { USUAL_ROWS = 15, VIEW_ROWS = 40, USUAL_CONTEXTS = 3 };

static const struct listing_kind *const usual_listings[] = {
    &region_listing,   &group_listing,           &opcode_listing,     &image_listing,
    &function_listing, &script_function_listing, &script_line_listing};

static bool add_listing(struct comparison *comparison, const struct listing_kind *kind, struct error *error) {
    bool ok = diff_listing_build(arraddnptr(comparison->listings, 1), &comparison->diff, kind, error);
    if (arrlast(comparison->listings).rows == NULL) {
        diff_listing_free(&arrlast(comparison->listings));
        arrsetlen(comparison->listings, arrlenu(comparison->listings) - 1);
    }
    return ok;
}

bool comparison_list(struct comparison *comparison, const struct report_options *options, struct error *error) {
    const struct report_view *view = options->view;
    const struct diff_event *lead = comparison->diff.lead;
    if (!diff_causes_find(&comparison->causes, &comparison->diff, error)) {
        return false;
    }
    if (view == NULL) {
        bool ok = true;
        for (size_t i = 0; ok && lead->in_rows && i < COUNT_OF(usual_listings); i++) {
            ok = add_listing(comparison, usual_listings[i], error);
        }
        return ok && (!diff_has_calls(&comparison->diff) || report_is_data(options) ||
                      diff_listing_build(&comparison->contexts, &comparison->diff, &context_listing, error));
    }
    if (view->listing == NULL) {
        return fail(error, "profiles cannot be compared by %s", view->name);
    }
    if (view->listing == &context_listing && lead->in_rows) { /* it has rows only where something changed */
        return (diff_has_calls(&comparison->diff) || comparison->diff.script != NULL ||
                fail(error, "only profiles that both have a call graph can be compared by context: %s",
                     view->listing->when_empty)) &&
               diff_listing_build(arraddnptr(comparison->listings, 1), &comparison->diff, view->listing, error);
    }
    if (!lead->in_rows) {
        return fail(error, "%s is known only for the whole run", lead->name);
    }
    return add_listing(comparison, view->listing, error) &&
           (arrlen(comparison->listings) > 0 ||
            fail(error, "the profiles have nothing to show by %s: %s", view->name, view->listing->when_empty));
}

void comparison_free(struct comparison *comparison) {
    for (size_t i = 0; i < arrlenu(comparison->listings); i++) {
        diff_listing_free(&comparison->listings[i]);
    }
    arrfree(comparison->listings);
    diff_listing_free(&comparison->contexts);
    blame_free(&comparison->blame);
    diff_causes_free(&comparison->causes);
    gate_free(&comparison->gate);
    diff_free(&comparison->diff);
}

static void add_change(struct table *table, uint64_t before, uint64_t after) {
    table_change(table, (int64_t)(after - before));
    table_percent_change(table, (double)(int64_t)(after - before), (double)before);
}

static void add_change_columns(struct table *table, const char *title, unsigned sides) {
    table_column(table, title, COLUMN_NUMBER);
    table_column(table, "percent", COLUMN_NUMBER);
    table_column(table, "old", sides);
    table_column(table, "new", sides);
}

static void add_sides(const struct diff *diff, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, "", COLUMN_TEXT | COLUMN_DIM);
    table_column(table, "", COLUMN_NAME);
    for (int side = OLD; side < SIDES; side++) {
        table_text(table, side == OLD ? "old" : "new");
        table_text(table, diff->labels[side]);
    }
}

static void add_noise(struct table *table, const struct diff_event *event) {
    table_count(table, profile_event_spread(event->sides[OLD]));
    table_count(table, profile_event_spread(event->sides[NEW]));
    table_text(table, diff_is_beyond_noise(event) ? "real" : diff_total_change(event) != 0 ? "noise" : NULL);
}

static void add_totals(const struct diff *diff, bool with_causes, struct document *document) {
    struct table *table = document_table(document);
    add_change_columns(table, "change", COLUMN_OPTIONAL);
    if (diff_has_runs(diff)) {
        table_column(table, "old spread", COLUMN_NUMBER);
        table_column(table, "new spread", COLUMN_NUMBER);
        table_column(table, "verdict", COLUMN_TEXT);
    }
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "source", COLUMN_TEXT | COLUMN_DIM | COLUMN_OPTIONAL);
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        const struct diff_event *event = &diff->events[i];
        if (!with_causes && event != diff->lead && cause_of_event(event->name) != NULL) {
            continue;
        }
        add_change(table, event->sides[OLD]->total, event->sides[NEW]->total);
        table_count(table, event->sides[OLD]->total);
        table_count(table, event->sides[NEW]->total);
        if (diff_has_runs(diff)) {
            add_noise(table, event);
        }
        const char *unit = event->sides[NEW]->unit;
        table_text(table, event->name);
        table_format(table, "%s%s%s", profile_source_names[event->sides[NEW]->source], unit != NULL ? ", in " : "",
                     unit != NULL ? unit : "");
    }
}

void comparison_add_totals(const struct diff *diff, struct document *document) {
    add_totals(diff, true, document);
}

/* Which rows go in a table. What a JIT compiled is shown apart from the work of compiling and running it. */
enum origin { ANY_CODE, JIT_CODE, OTHER_CODE };

struct table_plan {
    const struct diff *diff;
    const struct diff_listing *listing;
    const struct report_options *options;
    enum origin origin;
    size_t limit;
};

static bool shows_also(const struct table_plan *plan, const struct diff_event *event) {
    const char **names = plan->options->events;
    bool asked = names == NULL && report_is_data(plan->options);
    for (size_t i = 0; i < arrlenu(names); i++) {
        asked |= strcmp(names[i], "all") == 0 || strcmp(names[i], event->name) == 0;
    }
    return asked && event->in_rows && event != plan->diff->lead;
}

static bool shows_ids(const struct table_plan *plan) {
    return plan->listing->kind == &context_listing && report_is_data(plan->options);
}

/* A context that only passes a change on is among the callers of the one that explains it. */
static bool shows_row(const struct table_plan *plan, const struct diff_row *row) {
    if (shows_ids(plan) || (plan->listing->kind == &context_listing && row->height != 0)) {
        return shows_ids(plan);
    }
    bool changed = row->rank != 0 || row->dearer != 0 || plan->listing->kind == &region_listing;
    for (size_t i = 0; !changed && i < arrlenu(plan->diff->events); i++) {
        changed = shows_also(plan, &plan->diff->events[i]) && diff_change(row, &plan->diff->events[i]) != 0;
    }
    return changed && (plan->origin == ANY_CODE || row->is_jit == (plan->origin == JIT_CODE));
}

static bool shows_image(const struct table_plan *plan) {
    const struct listing_kind *kind = plan->listing->kind;
    return listing_is_by_function(kind) ||
           (report_is_data(plan->options) && (kind->name_is_function || listing_is_by_line(kind)));
}

/* The cost of an IR opcode is only its executions. */
static bool shows_each(const struct table_plan *plan) {
    return plan->listing->kind == &opcode_listing && !profile_is_of_ir(plan->diff->profiles[NEW]);
}

static bool shows_cause(const struct table_plan *plan) {
    return !report_is_data(plan->options) && strcmp(plan->diff->lead->name, CYCLES_EVENT) == 0 &&
           diff_has_causes(plan->diff);
}

static void add_columns(const struct table_plan *plan, struct table *table) {
    const struct listing_kind *kind = plan->listing->kind;
    unsigned flags = diff_listing_is_approximate(plan->listing, plan->diff) ? COLUMN_APPROXIMATE : 0;
    const char *prefix = !plan->listing->is_inclusive    ? ""
                         : report_is_data(plan->options) ? "inclusive_"
                                                         : "inclusive ";
    add_change_columns(table, arena_format(table->arena, "%s%s", prefix, plan->diff->lead->name), COLUMN_OPTIONAL);
    table->columns[0].flags |= flags;
    for (size_t i = 0; i < arrlenu(plan->diff->events); i++) {
        if (shows_also(plan, &plan->diff->events[i])) {
            table_column(table, arena_format(table->arena, "%s%s", prefix, plan->diff->events[i].name),
                         COLUMN_OPTIONAL | flags);
        }
    }
    if (shows_cause(plan)) {
        table_column(table, "main cause", COLUMN_TEXT | COLUMN_OPTIONAL);
    }
    if (shows_each(plan)) {
        table_column(table, "executions", COLUMN_OPTIONAL);
        table_column(table, "old each", COLUMN_NUMBER);
        table_column(table, "new each", COLUMN_NUMBER);
        table_column(table, "old with calls", COLUMN_OPTIONAL);
        table_column(table, "new with calls", COLUMN_OPTIONAL);
    }
    if (shows_ids(plan)) {
        table_column(table, "id", COLUMN_NUMBER);
        table_column(table, "parent", COLUMN_NUMBER);
    }
    if (shows_image(plan)) {
        table_column(table, kind->is_of_scripts ? "script" : "image", COLUMN_NAME | COLUMN_DIM);
    }
    if (diff_context_title(kind) != NULL) {
        table_column(table, diff_context_title(kind), COLUMN_FUNCTION | COLUMN_DIM);
    }
    table_column(table, kind->singular, listing_name_flags(kind));
}

static void add_row(const struct table_plan *plan, const struct diff_row *row, struct table *table) {
    const struct diff_event *lead = plan->diff->lead;
    const struct listing_kind *kind = plan->listing->kind;
    if ((row->costs[OLD] != NULL && row->costs[NEW] != NULL) || report_is_data(plan->options)) {
        add_change(table, diff_amount(row, lead, OLD), diff_amount(row, lead, NEW));
    } else {
        table_change(table, diff_change(row, lead));
        table_text(table, diff_row_status(plan->diff, row));
    }
    for (int side = OLD; side < SIDES; side++) {
        row->costs[side] != NULL ? table_count(table, diff_amount(row, lead, side)) : table_blank(table);
    }
    for (size_t i = 0; i < arrlenu(plan->diff->events); i++) {
        if (shows_also(plan, &plan->diff->events[i])) {
            table_change(table, diff_change(row, &plan->diff->events[i]));
        }
    }
    if (shows_cause(plan)) {
        const struct profile *const *profiles = plan->diff->profiles;
        table_text(table, causes_main(profiles[OLD], row->costs[OLD], profiles[NEW], row->costs[NEW], table->arena));
    }
    if (shows_each(plan)) {
        table_change(table, (int64_t)(row->numbers[NEW] - row->numbers[OLD]));
        for (int i = 0; i < 2 * SIDES; i++) {
            table_real(table, diff_per_execution(row, lead, i % SIDES, i >= SIDES), 2);
        }
    }
    if (shows_ids(plan)) {
        table_count(table, row->id);
        table_count(table, plan->listing->contexts[row->id - 1].parent);
    }
    if (shows_image(plan)) {
        table_text(table, row->image);
    }
    if (diff_context_title(kind) != NULL) {
        table_text(table, row->id != 0 && !shows_ids(plan) ? diff_callers_text(plan->listing, row, table->arena)
                                                           : row->context);
    }
    uint64_t line = listing_is_by_line(kind) ? row->numbers[row->costs[NEW] != NULL ? NEW : OLD] : 0;
    line != 0 ? table_format(table, "%s:%" PRIu64, row->name, line) : table_text(table, row->name);
}

static void add_table(const struct table_plan *plan, struct document *document) {
    static const char *const captions[] = {[JIT_CODE] = "In the code that the JIT compiled:",
                                           [OTHER_CODE] = "In the compiler, the runtime and the libraries:"};
    struct table *table = NULL;
    for (size_t i = 0; i <= arrlenu(plan->listing->rows); i++) {
        bool is_shown = i < arrlenu(plan->listing->rows) && shows_row(plan, &plan->listing->rows[i]);
        if (table == NULL && (is_shown || report_is_data(plan->options))) {
            if (plan->origin != ANY_CODE) {
                document_add(document, BLOCK_LINE, "%s", captions[plan->origin]);
            }
            table = document_table(document);
            add_columns(plan, table);
        }
        if (is_shown) {
            table_rows(table) < plan->limit ? add_row(plan, &plan->listing->rows[i], table) : (void)table->omitted++;
        }
    }
}

void comparison_add_listing(const struct diff *diff, const struct diff_listing *listing,
                            const struct report_options *options, size_t usual_rows, struct document *document) {
    struct table_plan plan = {diff, listing, options, ANY_CODE, report_limit(options, usual_rows)};
    bool has_jit = false;
    for (size_t row = 0; row < arrlenu(listing->rows); row++) {
        has_jit |= listing->rows[row].is_jit;
    }
    if (has_jit && !report_is_data(options)) {
        plan.origin = JIT_CODE;
        add_table(&plan, document);
        plan.origin = OTHER_CODE;
    }
    add_table(&plan, document);
    if (listing->note != NULL) {
        document_add(document, BLOCK_NOTE, "%s", listing->note);
    }
}

static void add_listings(const struct comparison *comparison, const struct report_options *options,
                         struct document *document) {
    size_t count = arrlenu(comparison->listings);
    if (comparison->contexts.rows != NULL && comparison->contexts.rows[0].rank != 0) {
        document_add(document, BLOCK_LINE, "The deepest calls that explain the change:");
        comparison_add_listing(&comparison->diff, &comparison->contexts, options, USUAL_CONTEXTS, document);
    }
    while (report_is_data(options) && count > 1 && comparison->listings[count - 1].kind->is_of_scripts) {
        count--;
    }
    for (size_t i = report_is_data(options) && count > 0 ? count - 1 : 0; i < count; i++) {
        comparison_add_listing(&comparison->diff, &comparison->listings[i], options,
                               options->view != NULL ? VIEW_ROWS : USUAL_ROWS, document);
    }
}

static void add_rises(const struct gate_failure *rises, const char *caption, struct document *document) {
    if (rises == NULL) {
        return;
    }
    if (caption != NULL) {
        document_add(document, BLOCK_LINE, "%s", caption);
    }
    struct table *table = document_table(document);
    add_change_columns(table, "change", COLUMN_OPTIONAL);
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "in", COLUMN_NAME);
    for (const struct gate_failure *rise = rises; rise < arrend(rises); rise++) {
        add_change(table, rise->amounts[OLD], rise->amounts[NEW]);
        table_count(table, rise->amounts[OLD]);
        table_count(table, rise->amounts[NEW]);
        table_text(table, rise->event);
        rise->name != NULL ? table_format(table, "%s %s", rise->scope, rise->name) : table_text(table, rise->scope);
    }
}

void comparison_add_verdict(const struct comparison *comparison, struct document *document) {
    const struct gate *gate = &comparison->gate;
    if (gate->problem != NULL) {
        document_add(document, BLOCK_HEADING, "Not comparable");
        document_add(document, BLOCK_LINE, "%s", gate->problem);
        return;
    }
    char *limits = NULL;
    for (size_t i = 0; i < arrlenu(gate->thresholds); i++) {
        const struct threshold *threshold = &gate->thresholds[i];
        const char *event = *threshold->event != '\0' ? threshold->event : comparison->diff.events[0].name;
        text_append_item(&limits, arena_format(&document->arena, "%s %s", event, threshold->limit));
    }
    if (limits != NULL) {
        document_add(document, BLOCK_HEADING, "The gate %s (limit: %s)", gate->failures != NULL ? "failed" : "passed",
                     limits);
    }
    free(limits);
    add_rises(gate->failures, NULL, document);
    blame_add_to_document(&comparison->blame, document);
    add_rises(gate->within_noise, "Over the limit, but not clear of the noise:", document);
    add_rises(gate->unmeasured, "Over the limit, by what may be noise:", document);
}

static bool clock_sets_work(const struct diff *diff) {
    return profile_timed_harness(diff->profiles[OLD]) != NULL || profile_timed_harness(diff->profiles[NEW]) != NULL;
}

/* What both profiles say is said once. */
void comparison_add_remarks(const struct diff *diff, struct document *document) {
    struct profile *both = profile_new(NULL, NULL);
    for (int side = OLD; side < SIDES; side++) {
        profile_copy_remarks(both, diff->profiles[side], REMARK_NOTE);
        profile_copy_remarks(both, diff->profiles[side], REMARK_VARIES);
    }
    for (size_t i = 0; i < arrlenu(diff->warnings); i++) {
        profile_remark(both, REMARK_WARNING, "%s", diff->warnings[i]);
    }
    const struct profile *old = diff->profiles[OLD], *new = diff->profiles[NEW];
    if (!clock_sets_work(diff) && (profile_clock_is(old, CLOCK_WATCHED) || profile_clock_is(new, CLOCK_WATCHED) ||
                                   profiles_suggest_timed_loop(old, new))) {
        profile_remark(both, REMARK_NOTE,
                       "The program timed its own work. Whether the clock set how much it did was not tested.");
    }
    report_add_remarks(both, document);
    profile_free(both);
}

static bool a_region_changed(const struct diff *diff) {
    const struct profile *old = diff->profiles[OLD];
    const struct profile *new = diff->profiles[NEW];
    bool changed = false;
    for (size_t i = 0; diff->lead->in_rows && i < arrlenu(old->regions); i++) {
        uint32_t row = profile_find_region(new, old->regions[i].name);
        changed |= row == PROFILE_NONE ||
                   old->regions[i].cost[diff->lead->index[OLD]] != new->regions[row].cost[diff->lead->index[NEW]];
    }
    return changed;
}

/* The largest change that the total leaves out, if it is larger than the total's own. Or NULL. */
static const char *change_in_other_threads(const struct diff *diff, struct arena *arena) {
    const struct profile *old = diff->profiles[OLD], *new = diff->profiles[NEW];
    struct cell largest = {.kind = CELL_CHANGE, .change = diff_total_change(diff->lead)};
    const char *name = NULL;
    for (size_t i = 0; diff->lead->in_rows && profile_omits_other_threads(new) && i < arrlenu(new->regions); i++) {
        uint32_t row = profile_find_region(old, new->regions[i].name);
        uint64_t before = row != PROFILE_NONE ? old->regions[row].cost[diff->lead->index[OLD]] : 0;
        int64_t change = (int64_t)(new->regions[i].cost[diff->lead->index[NEW]] - before);
        if (region_is_of_other_threads(new->regions[i].name) && imaxabs(change) > imaxabs(largest.change)) {
            largest.change = change;
            name = new->regions[i].name;
        }
    }
    char *amount = cell_text(&largest);
    const char *text = name != NULL ? arena_format(arena, "%s in %s", amount, name) : NULL;
    free(amount);
    return text;
}

/* What a reader of the leading event alone would miss. */
static const char *headline_aside(const struct diff *diff, struct arena *arena) {
    struct error absent;
    const struct diff_event *instructions = diff_find_event(diff, "instructions", &absent);
    if (strcmp(diff->lead->name, CYCLES_EVENT) == 0 && instructions != NULL && diff_total_change(diff->lead) != 0) {
        double percent = 100 * (double)diff_total_change(instructions) / (double)instructions->sides[OLD]->total;
        char *share = cell_text(&(struct cell){.kind = CELL_PERCENT_CHANGE, .real = percent});
        const char *aside = arena_format(arena, ", with %s instructions", percent != 0 ? share : "no change in");
        free(share);
        return isfinite(percent) ? aside : "";
    }
    const char *hidden = change_in_other_threads(diff, arena);
    hidden = hidden != NULL ? hidden : hidden_work_text(diff, arena);
    return hidden != NULL ? arena_format(arena, ", but %s", hidden) : "";
}

void comparison_add_headline(const struct diff *diff, struct document *document) {
    const struct diff_event *lead = diff->lead;
    struct cell change = {.kind = CELL_CHANGE, .change = diff_total_change(lead)};
    struct cell percent = {.kind = CELL_PERCENT_CHANGE,
                           .real = 100 * (double)change.change / (double)lead->sides[OLD]->total};
    char *amount = cell_text(&change);
    char *share = change.change != 0 && lead->sides[OLD]->total != 0 ? cell_text(&percent) : NULL;
    const char *aside = headline_aside(diff, &document->arena);
    if (clock_sets_work(diff)) {
        document_add(document, BLOCK_HEADING, "No verdict on %s: the clock set the amount of work", lead->name);
    } else if (share != NULL && (gate_lacks_runs(diff->profiles[OLD]) || gate_lacks_runs(diff->profiles[NEW]))) {
        document_add(document, BLOCK_HEADING, "Noise not measured: single runs that can vary differ by %s %s (%s)%s",
                     share, lead->name, amount, aside);
    } else if (share != NULL) {
        bool is_noise = diff_has_runs(diff) && !diff_is_beyond_noise(lead);
        const char *unit = lead->sides[NEW]->unit;
        document_add(document, BLOCK_HEADING, "%s %s (%s%s%s)%s%s", share, lead->name, amount, unit != NULL ? " " : "",
                     unit != NULL ? unit : "", is_noise ? ", which is within the noise" : "", aside);
    } else if (change.change == 0 && a_region_changed(diff)) {
        document_add(document, BLOCK_HEADING, "Regions changed in %s, though the total did not%s", lead->name, aside);
    } else {
        document_add(document, BLOCK_HEADING, "%s %s%s", change.change != 0 ? amount : "No change in", lead->name,
                     aside);
    }
    free(amount);
    free(share);
}

void comparison_add_to_document(const struct comparison *comparison, const struct report_options *options,
                                struct document *document) {
    const struct diff *diff = &comparison->diff;
    if (report_is_data(options)) {
        arrlen(comparison->listings) > 0 ? add_listings(comparison, options, document)
                                         : comparison_add_totals(diff, document);
        return;
    }
    if (report_leads_with_verdict(options)) {
        comparison_add_verdict(comparison, document);
    }
    comparison_add_headline(diff, document);
    diff_causes_add_sentence(&comparison->causes, document);
    add_sides(diff, document);
    add_totals(diff, comparison->causes.rows == NULL, document);
    diff_causes_add_table(&comparison->causes, document);
    add_listings(comparison, options, document);
    comparison_add_remarks(diff, document);
    if (!report_leads_with_verdict(options)) {
        comparison_add_verdict(comparison, document);
    }
}

void comparisons_add_verdict(const struct comparison *comparisons, struct document *document) {
    size_t count = arrlenu(comparisons), failed = 0, undecided = 0;
    for (size_t i = 0; i < count; i++) {
        undecided += comparisons[i].gate.problem != NULL;
        failed += comparisons[i].gate.problem == NULL && comparisons[i].gate.failures != NULL;
    }
    if (undecided > 0) {
        document_add(document, BLOCK_HEADING, "Not comparable: %zu of %zu", undecided, count);
    } else if (failed > 0) {
        document_add(document, BLOCK_HEADING, "The gate failed for %zu of %zu", failed, count);
    } else if (comparisons[0].gate.thresholds != NULL) {
        document_add(document, BLOCK_HEADING, "The gate passed for all %zu", count);
    }
}
