#include "suite/history/views.h"

#include "base/text.h"
#include "suite/views.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { SPARK_WIDTH = 24, TALLEST_BLOCK = 7 };

const char *record_date(const struct record *record, char buffer[DATE_SIZE]) {
    struct tm parts;
    time_t seconds = (time_t)record->date;
    return gmtime_r(&seconds, &parts) != NULL && strftime(buffer, DATE_SIZE, "%F", &parts) != 0 ? buffer : "";
}

const char *trend_remarks(const struct trend *trend, struct arena *arena) {
    char *list = NULL;
    const struct point *step = trend->largest_step, *newest = &arrlast(trend->points);
    if (trend->creeps) {
        text_append_item(&list, arena_format(arena, "creep of %+.1f%% since %.*s",
                                             100 * trend->creep / (trend->last->amount - trend->creep), SHORT_COMMIT,
                                             trend->creep_start->record->commit));
    }
    if (step != NULL) {
        text_append_item(&list, arena_format(arena, "step of %+.1f%% at %.*s",
                                             100 * step->change / (step->amount - step->change), SHORT_COMMIT,
                                             step->record->commit));
    }
    if (trend->first->other_settings != NULL) {
        text_append_item(&list, arena_format(arena, "other %s from %.*s", trend->first->other_settings, SHORT_COMMIT,
                                             trend->first->record->commit));
    }
    if (newest->recorded->benchmark.outcome != OUTCOME_MEASURED) {
        text_append_item(&list, outcome_names[newest->recorded->benchmark.outcome]);
    }
    const char *kept = arena_text(arena, list != NULL ? list : "");
    free(list);
    return kept;
}

/* ---- Tables ---- */

/* Its height is at least the limit, so that a change of no account stays flat. A bar marks other settings. */
static const char *sparkline(const struct trend *trend, struct arena *arena) {
    static const char *const blocks[TALLEST_BLOCK + 1] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t count = arrlenu(trend->points), width = count < SPARK_WIDTH ? count : SPARK_WIDTH;
    double low = INFINITY, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = fmin(low, trend->points[i].amount);
        high = fmax(high, trend->points[i].amount);
    }
    double range = fmax(high - low, fmax(low / 100, 1));
    const char *line = "";
    for (size_t column = 0, i = 0; column < width; column++) {
        double amount = NAN;
        bool has_break = false;
        for (; i < (column + 1) * count / width; i++) {
            amount = isnan(trend->points[i].amount) ? amount : trend->points[i].amount;
            has_break |= trend->points[i].other_settings != NULL;
        }
        line = arena_format(arena, "%s%s%s", line, has_break ? "│" : "",
                            isnan(amount) ? "·" : blocks[lround((amount - low) / range * TALLEST_BLOCK)]);
    }
    return line;
}

static void add_overview(const struct trends *trends, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, trends->event, COLUMN_NUMBER);
    table_column(table, "change", COLUMN_NUMBER);
    table_column(table, "trend", COLUMN_TEXT);
    table_column(table, "benchmark", COLUMN_NAME);
    for (const struct trend *trend = trends->list; trend < arrend(trends->list); trend++) {
        table_per_iteration(table, trend->last->amount);
        table_percent_change(table, trend->first != trend->last ? trend->last->amount - trend->first->amount : NAN,
                             trend->first->amount);
        table_text(table, sparkline(trend, &document->arena));
        table_text(table, trend->name);
    }
}

static void add_commits(const struct trends *trends, const struct trend *trend, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, trends->event, COLUMN_NUMBER);
    table_column(table, "change", COLUMN_NUMBER);
    table_column(table, "note", COLUMN_TEXT);
    table_column(table, "commit", COLUMN_TEXT);
    table_column(table, "date", COLUMN_TEXT | COLUMN_OPTIONAL | COLUMN_DIM);
    table_column(table, "subject", COLUMN_NAME);
    for (const struct point *point = trend->points; point < arrend(trend->points); point++) {
        enum outcome outcome = point->recorded->benchmark.outcome;
        table_per_iteration(table, point->amount);
        table_percent_change(table, point->change, point->amount - point->change);
        point->other_settings != NULL ? table_format(table, "other %s", point->other_settings)
                                      : table_text(table, outcome != OUTCOME_MEASURED ? outcome_names[outcome]
                                                          : point->is_step            ? "step"
                                                                                      : NULL);
        table_format(table, "%.*s", SHORT_COMMIT, point->record->commit);
        table_text(table, record_date(point->record, (char[DATE_SIZE]){0}));
        table_text(table, point->record->subject);
    }
}

void trends_add_to_document(const struct trends *trends, const struct report_options *options,
                            struct document *document) {
    size_t count = arrlenu(trends->list), commits = arrlenu(trends->commits);
    document_add(document, BLOCK_HEADING, "%s over %zu commit%s, up to %.*s",
                 count == 1 ? trends->list->name : arena_format(&document->arena, "%zu benchmarks", count), commits,
                 commits == 1 ? "" : "s", SHORT_COMMIT, arrlast(trends->commits)->commit);
    count == 1 ? add_commits(trends, trends->list, document) : add_overview(trends, document);
    document_add(document, BLOCK_NOTE, "Figures are per iteration, and %s. No change is taken across other settings.",
                 profile_source_names[trends->source]);
    for (size_t i = 0; i < count && !report_is_data(options); i++) {
        const struct trend *trend = &trends->list[i];
        const char *remarks = trend_remarks(trend, &document->arena);
        bool is_gone = arrlast(trend->points).place + 1 < commits;
        if (*remarks != '\0' || is_gone) {
            document_add(document, BLOCK_LINE, "%s: %s%s%s", trend->name, remarks,
                         is_gone && *remarks != '\0' ? ", " : "", is_gone ? "not in the last commit" : "");
        }
    }
    if (trends->history->commits_elsewhere > 0) {
        document_add(document, BLOCK_NOTE, "Commits that do not lead to HEAD are left out: %zu.",
                     trends->history->commits_elsewhere);
    }
    for (size_t i = 0; i < arrlenu(trends->history->warnings); i++) {
        document_add(document, BLOCK_WARNING, "%s", trends->history->warnings[i]);
    }
}

/* ---- JSON ---- */

static void write_point(struct json *json, const struct point *point, const char *event) {
    json_begin_object(json, NULL);
    json_text(json, "commit", point->record->commit);
    json_text(json, "status", outcome_names[point->recorded->benchmark.outcome]);
    json_real(json, event, point->amount);
    json_real(json, "change", point->change);
    json_bool(json, "step", point->is_step);
    json_text(json, "other_settings", point->other_settings);
    json_end_object(json);
}

static void write_trend(struct json *json, const struct trend *trend, const char *event) {
    json_begin_object(json, NULL);
    json_text(json, "name", trend->name);
    json_text(json, "limit", trend->limit.limit);
    if (trend->creeps) {
        json_begin_object(json, "creep");
        json_text(json, "since", trend->creep_start->record->commit);
        json_real(json, "change", trend->creep);
        json_real(json, "percent", 100 * trend->creep / (trend->last->amount - trend->creep));
        json_end_object(json);
    } else {
        json_null(json, "creep");
    }
    json_begin_array(json, "points");
    for (size_t i = 0; i < arrlenu(trend->points); i++) {
        write_point(json, &trend->points[i], event);
    }
    json_end_array(json);
    json_end_object(json);
}

void trends_write_json(struct json *json, const void *subject) {
    const struct trends *trends = subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_text(json, "event", trends->event);
    json_text(json, "source", profile_source_names[trends->source]);
    json_texts(json, "warnings", trends->history->warnings);
    json_begin_array(json, "commits");
    for (size_t i = 0; i < arrlenu(trends->commits); i++) {
        json_begin_object(json, NULL);
        json_text(json, "commit", trends->commits[i]->commit);
        json_count(json, "date", trends->commits[i]->date);
        json_text(json, "subject", trends->commits[i]->subject);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "benchmarks");
    for (size_t i = 0; i < arrlenu(trends->list); i++) {
        write_trend(json, &trends->list[i], trends->event);
    }
    json_end_array(json);
    json_end_object(json);
}
