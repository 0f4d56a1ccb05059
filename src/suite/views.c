#include "suite/views.h"

#include "base/text.h"
#include "suite/suggest.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LAST_WORDS = 8, MOST_EXPLAINED = 20 };

void table_per_iteration(struct table *table, double amount) {
    amount >= 1000 ? table_count(table, (uint64_t)round(amount)) : table_real(table, amount, 2);
}

static void add_change(struct table *table, double change) {
    fabs(change) >= 0.5 || change == 0 ? table_change(table, (int64_t)round(change)) : table_real(table, change, 2);
}

/* ---- Columns ---- */

static bool contains(const char **list, const char *text) {
    for (size_t i = 0; i < arrlenu(list); i++) {
        if (strcmp(list[i], text) == 0) {
            return true;
        }
    }
    return false;
}

static const char **all_events(const struct results *results) {
    const char **events = NULL;
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        const struct amount *amounts = results->benchmarks[i].amounts;
        for (size_t event = 0; event < arrlenu(amounts); event++) {
            if (!contains(events, amounts[event].event)) {
                arrput(events, amounts[event].event);
            }
        }
    }
    return events;
}

/* Sets the stb_ds array `*columns` to the events that were asked for, or else to those of `usual` that were measured.
 */
static bool choose_columns(const struct results *results, const struct report_options *options,
                           const char *const *usual, size_t usual_count, const char ***columns, struct error *error) {
    const char **known = all_events(results);
    if (contains(options->events, "all") || (options->events == NULL && report_is_data(options))) {
        *columns = known;
        return true;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < (options->events != NULL ? arrlenu(options->events) : usual_count); i++) {
        const char *event = options->events != NULL ? options->events[i] : usual[i];
        if (contains(known, event) || (known == NULL && i == 0)) { /* the first column also says what went wrong */
            arrput(*columns, event);
        } else if (options->events != NULL && known != NULL) {
            ok = fail_suggesting(error, event, "an event of the suite", known, arrlenu(known));
        }
    }
    arrfree(known);
    return ok;
}

static void add_caption(const struct results *results, const char **columns, struct document *document) {
    char *simulated = NULL;
    bool has_figures = false;
    for (size_t column = 0; column < arrlenu(columns); column++) {
        const struct amount *amount = NULL;
        for (size_t i = 0; amount == NULL && i < arrlenu(results->benchmarks); i++) {
            amount = benchmark_amount(&results->benchmarks[i], columns[column]);
        }
        has_figures |= amount != NULL;
        if (amount != NULL && amount->source != SOURCE_EXACT) {
            text_append_item(&simulated, columns[column]);
        }
    }
    if (has_figures) {
        document_add(document, BLOCK_NOTE, "Figures are per iteration, and exact%s%s%s.", simulated ? " but for " : "",
                     simulated ? simulated : "", simulated ? ", from a simulation" : "");
    }
    free(simulated);
}

/* Its first line says what happened, and the others are the program's last words. */
static void add_message(const char *name, const char *status, const char *message, struct document *document) {
    size_t length = message != NULL ? strcspn(message, "\n") : 0;
    document_add(document, BLOCK_LINE, "%s (%s)%s%.*s", name, status, length > 0 ? ": " : "", (int)length,
                 length > 0 ? message : "");
    size_t lines = 0;
    for (const char *at = message; at != NULL && (at = strchr(at, '\n')) != NULL; at++) {
        lines++;
    }
    struct table *table = lines > 0 ? document_table(document) : NULL;
    for (const char *at = message; table != NULL && (at = strchr(at, '\n')) != NULL; lines--) {
        if (table->columns == NULL) {
            table_column(table, "", COLUMN_NAME | COLUMN_DIM);
        }
        at++;
        if (lines <= MOST_LAST_WORDS && *at != '\n') {
            table_format(table, "%.*s", (int)strcspn(at, "\n"), at);
        }
    }
}

static void add_warnings(const char **warnings, struct document *document) {
    for (size_t i = 0; i < arrlenu(warnings); i++) {
        document_add(document, BLOCK_WARNING, "%s", warnings[i]);
    }
}

/* ---- Results ---- */

static void add_results_table(const struct results *results, const char **columns, bool is_data,
                              struct document *document) {
    bool has_spread = false;
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        has_spread |= results->benchmarks[i].amounts != NULL && results->benchmarks[i].amounts[0].spread != 0;
    }
    struct table *table = document_table(document);
    for (size_t i = 0; i < arrlenu(columns); i++) {
        table_column(table, columns[i], i == 0 ? COLUMN_NUMBER : COLUMN_OPTIONAL);
    }
    if (has_spread) {
        table_column(table, "spread", COLUMN_NUMBER);
    }
    table_column(table, "iterations", COLUMN_OPTIONAL | COLUMN_DIM);
    table_column(table, "benchmark", COLUMN_NAME);
    for (size_t row = 0; row < arrlenu(results->benchmarks); row++) {
        const struct benchmark *benchmark = &results->benchmarks[row];
        bool is_measured = benchmark->outcome == OUTCOME_MEASURED;
        for (size_t i = 0; i < arrlenu(columns); i++) {
            double amount = benchmark_per_iteration(benchmark, columns[i]);
            is_data &&amount != round(amount) ? table_real(table, amount, 4)
            : is_data                         ? table_count(table, (uint64_t)amount)
            : i == 0 && !is_measured          ? table_text(table, outcome_names[benchmark->outcome])
                                              : table_per_iteration(table, amount);
        }
        if (has_spread) {
            table_per_iteration(
                table, benchmark->amounts != NULL ? (double)benchmark->amounts[0].spread / benchmark->iterations : NAN);
        }
        is_measured ? table_count(table, benchmark->iterations) : table_blank(table);
        table_text(table, benchmark->name);
    }
}

bool results_add_to_document(const struct results *results, const struct report_options *options,
                             struct document *document, struct error *error) {
    static const char *const usual[] = {"instructions", "estimated_cycles", "loads", "stores", "branches"};
    const char **columns = NULL;
    bool ok = choose_columns(results, options, usual, COUNT_OF(usual), &columns, error);
    size_t count = arrlenu(results->benchmarks), missing = 0;
    for (size_t i = 0; i < count; i++) {
        missing += results->benchmarks[i].outcome != OUTCOME_MEASURED;
    }
    document_add(document, BLOCK_HEADING,
                 missing > 0 ? "%zu benchmark%s, of which %zu not measured" : "%zu benchmark%s", count,
                 count == 1 ? "" : "s", missing);
    add_results_table(results, columns, report_is_data(options), document);
    add_caption(results, columns, document);
    for (size_t i = 0; i < count && !report_is_data(options); i++) {
        const struct benchmark *benchmark = &results->benchmarks[i];
        if (benchmark->outcome != OUTCOME_MEASURED) {
            add_message(benchmark->name, outcome_names[benchmark->outcome], benchmark->message, document);
        }
    }
    add_warnings(results->warnings, document);
    arrfree(columns);
    return ok;
}

/* ---- Verdicts ---- */

static void add_headline(const struct verdicts *verdicts, struct document *document) {
    size_t count = arrlenu(verdicts->list), failures = verdicts_count_failures(verdicts), changed = 0;
    for (size_t i = 0; i < count; i++) {
        changed += verdicts->list[i].kind != VERDICT_SAME && verdicts->list[i].kind != VERDICT_SKIPPED;
    }
    struct threshold *limits = verdicts_usual_limits(verdicts);
    char *list = NULL;
    for (size_t i = 0; i < arrlenu(limits); i++) {
        text_append_item(&list, arena_format(&document->arena, "%s %s", limits[i].event, limits[i].limit));
    }
    const char *aside = list != NULL ? arena_format(&document->arena, " (limit: %s)", list) : "";
    const char *all = arena_format(&document->arena, "%zu benchmark%s", count, count == 1 ? "" : "s");
    if (failures > 0) {
        document_add(document, BLOCK_HEADING, "The gate failed for %zu of %s%s", failures, all, aside);
    } else {
        document_add(document, BLOCK_HEADING, "%s%zu of %s changed%s", verdicts->is_gated ? "The gate passed: " : "",
                     changed, all, aside);
    }
    free(list);
    arrfree(limits);
    struct table *table = document_table(document);
    table_column(table, "", COLUMN_TEXT | COLUMN_DIM);
    table_column(table, "", COLUMN_NAME);
    for (int side = OLD; side < SIDES; side++) {
        table_text(table, side == OLD ? "old" : "new");
        table_text(table, verdicts->sides[side]->label);
    }
}

struct ranked {
    const struct verdict *verdict;
    double rank;
};

static int compare_ranks(const void *first, const void *second) {
    const struct ranked *a = first, *b = second;
    return a->rank != b->rank ? ORDER(b->rank, a->rank) : ORDER(a->verdict, b->verdict);
}

/* Failures first, then the largest changes. */
static struct ranked *rank(const struct verdicts *verdicts, const char *event) {
    struct ranked *ranked = NULL;
    for (const struct verdict *verdict = verdicts->list; arrlen(ranked) < arrlen(verdicts->list); verdict++) {
        double ratio =
            benchmark_per_iteration(verdict->sides[NEW], event) / benchmark_per_iteration(verdict->sides[OLD], event);
        double size = isfinite(log(ratio)) ? fabs(log(ratio)) : 0;
        arrput(ranked, ((struct ranked){verdict, 1000 * verdict_fails(verdicts, verdict) +
                                                     100 * (verdict->kind != VERDICT_SAME) + size}));
    }
    arrsort(ranked, compare_ranks);
    return ranked;
}

static void add_verdict_row(const struct verdict *verdict, const char **columns, struct table *table) {
    for (size_t i = 0; i < arrlenu(columns); i++) {
        double old = benchmark_per_iteration(verdict->sides[OLD], columns[i]);
        double new = benchmark_per_iteration(verdict->sides[NEW], columns[i]);
        table_percent_change(table, new - old, old);
        if (i == 0) {
            table_per_iteration(table, old);
            table_per_iteration(table, new);
        }
    }
    table_format(table, "%s%s", verdict_names[verdict->kind], verdict->is_accepted ? ", accepted" : "");
    table_text(table, verdict->name);
}

static void add_verdict_table(const struct ranked *ranked, const char **columns, size_t limit,
                              struct document *document) {
    struct table *table = document_table(document);
    for (size_t i = 0; i < arrlenu(columns); i++) {
        table_column(table, columns[i], COLUMN_NUMBER);
        if (i == 0) {
            table_column(table, "old", COLUMN_OPTIONAL);
            table_column(table, "new", COLUMN_OPTIONAL);
        }
    }
    table_column(table, "status", COLUMN_TEXT);
    table_column(table, "benchmark", COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(ranked); i++) {
        i < limit || ranked[i].rank >= 1000 ? add_verdict_row(ranked[i].verdict, columns, table)
                                            : (void)table->omitted++;
    }
}

static const char *from_here(const char *path) {
    char folder[PATH_MAX];
    size_t length = getcwd(folder, sizeof folder) != NULL ? strlen(folder) : 0;
    return length > 1 && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

static void add_culprits(const struct culprit *culprits, const char *event, struct document *document) {
    if (culprits == NULL) {
        return;
    }
    struct table *table = document_table(document);
    table_column(table, event, COLUMN_NUMBER);
    table_column(table, culprits->line != 0 ? "line" : "function", culprits->line != 0 ? COLUMN_PATH : COLUMN_FUNCTION);
    for (const struct culprit *culprit = culprits; culprit < arrend(culprits); culprit++) {
        add_change(table, culprit->change);
        culprit->line != 0 ? table_format(table, "%s:%llu", from_here(culprit->name), (unsigned long long)culprit->line)
                           : table_text(table, culprit->name);
    }
}

static void explain_rise(const struct verdict *verdict, struct document *document) {
    for (const struct rise *rise = verdict->rises; rise < arrend(verdict->rises); rise++) {
        double change = rise->amounts[NEW] - rise->amounts[OLD];
        const char *size = rise->amounts[OLD] > 0 && strchr(rise->limit, '%') != NULL
                               ? arena_format(&document->arena, "%.2f%%", 100 * change / rise->amounts[OLD])
                               : arena_format(&document->arena, "%.2f", change);
        document_add(document, BLOCK_LINE, "%s: %s rose by %s%s%s, over the limit of %s.", verdict->name, rise->event,
                     size, rise->part != NULL ? " in " : "", rise->part != NULL ? rise->part : "", rise->limit);
    }
    add_culprits(verdict->lines, verdict->rises[0].event, document);
    add_culprits(verdict->functions, verdict->rises[0].event, document);
    if (verdict->message != NULL) {
        document_add(document, BLOCK_NOTE, "%s", verdict->message);
    }
}

static void suggest_calls(struct document *document) {
    document_add(document, BLOCK_NOTE,
                 "To see which of your lines led there, build with -g and add --calls; for a script, add --script.");
}

static void explain_failures(const struct verdicts *verdicts, const struct ranked *ranked, struct document *document) {
    bool may_accept = false, lacks_calls = false;
    for (size_t i = 0; i < arrlenu(ranked) && verdict_fails(verdicts, ranked[i].verdict); i++) {
        const struct verdict *verdict = ranked[i].verdict;
        may_accept |= verdict->kind != VERDICT_OVER_LIMIT && verdict->kind != VERDICT_NOT_COMPARABLE;
        if (i < MOST_EXPLAINED && verdict->kind == VERDICT_OVER_LIMIT) {
            explain_rise(verdict, document);
            lacks_calls |= verdict->lacks_calls;
        } else if (i < MOST_EXPLAINED && verdict->message != NULL) {
            add_message(verdict->name, verdict_names[verdict->kind], verdict->message, document);
        }
    }
    if (lacks_calls) {
        suggest_calls(document);
    }
    if (may_accept) {
        document_add(
            document, BLOCK_NOTE,
            "If a benchmark is meant to be gone or broken, name it with --accept, or under accept: in tally.yaml.");
    }
}

void verdicts_add_changes(const struct verdicts *verdicts, const char *event, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, event, COLUMN_NUMBER);
    table_column(table, "old", COLUMN_NUMBER);
    table_column(table, "new", COLUMN_NUMBER);
    table_column(table, "benchmark", COLUMN_NAME);
    for (const struct verdict *verdict = verdicts->list; verdict < arrend(verdicts->list); verdict++) {
        double old = benchmark_per_iteration(verdict->sides[OLD], event);
        double new = benchmark_per_iteration(verdict->sides[NEW], event);
        table_percent_change(table, new - old, old);
        table_per_iteration(table, old);
        table_per_iteration(table, new);
        table_text(table, verdict->name);
    }
    for (size_t i = 0; i < arrlenu(verdicts->list); i++) {
        add_culprits(verdicts->list[i].lines, event, document);
        add_culprits(verdicts->list[i].functions, event, document);
        if (verdicts->list[i].lacks_calls) {
            suggest_calls(document);
        }
    }
    add_warnings(verdicts->warnings, document);
}

bool verdicts_add_to_document(const struct verdicts *verdicts, const struct report_options *options,
                              struct document *document, struct error *error) {
    enum { USUAL_ROWS = 50 };
    const char **columns = NULL;
    bool ok =
        choose_columns(verdicts->sides[NEW], options, verdicts->events, arrlenu(verdicts->events), &columns, error);
    struct ranked *ranked = rank(verdicts, columns != NULL ? columns[0] : "");
    if (!report_is_data(options)) {
        add_headline(verdicts, document);
    }
    add_verdict_table(ranked, columns, report_limit(options, USUAL_ROWS), document);
    if (!report_is_data(options)) {
        add_caption(verdicts->sides[NEW], columns, document);
        explain_failures(verdicts, ranked, document);
        if (!verdicts->is_gated) {
            document_add(document, BLOCK_NOTE, "No rise can fail without a limit: give one, as in --fail-above 1%%.");
        }
        add_warnings(verdicts->warnings, document);
    }
    arrfree(ranked);
    arrfree(columns);
    return ok;
}
