#include "report/diff_causes.h"

#include "base/text.h"
#include "report/blame.h"

#include <inttypes.h>
#include <math.h>

/* A table leaves out the causes under a thousandth of the first. */
enum { LEAST_SHOWN = 1000 };

bool diff_has_causes(const struct diff *diff) {
    struct error absent;
    bool has_all = causes_apply(diff->profiles[OLD]) && causes_apply(diff->profiles[NEW]) &&
                   diff_find_event(diff, CYCLES_EVENT, &absent) != NULL;
    for (const struct cause *cause = causes; has_all && cause->event != NULL; cause++) {
        has_all = diff_find_event(diff, cause->event, &absent) != NULL;
    }
    return has_all;
}

static int64_t along(int64_t change, int64_t whole) {
    return whole < 0 ? -change : change;
}

/* The row that went furthest the way of the event's total; or NULL. */
static const struct diff_row *furthest(const struct diff_listing *listing, const struct diff_event *event) {
    const struct diff_row *found = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        int64_t change = along(diff_change(&listing->rows[i], event), diff_total_change(event));
        found = change > most ? &listing->rows[i] : found;
        most = change > most ? change : most;
    }
    return found;
}

static void add_cause(struct diff_causes *found, const struct cause *cause, const struct diff_event *event,
                      const struct diff_listing *lines, const struct diff_listing *functions) {
    struct cause_change row = {cause, diff_total_change(event)};
    const struct diff_row *line = furthest(lines, event), *function = furthest(functions, event);
    if (line != NULL && line->image != NULL) {
        row.function = arena_text(&found->arena, line->context);
        row.file = arena_text(&found->arena, line->name);
        row.line = line->numbers[line->costs[NEW] != NULL ? NEW : OLD];
    } else if (function != NULL) {
        row.function = arena_text(&found->arena, function->name);
    }
    size_t place = 0;
    while (place < arrlenu(found->rows) &&
           along(found->rows[place].change, found->change) >= along(row.change, found->change)) {
        place++;
    }
    arrins(found->rows, place, row);
}

bool diff_causes_find(struct diff_causes *found, const struct diff *diff, struct error *error) {
    if (!diff_has_causes(diff)) {
        return true;
    }
    struct blame blame = {0};
    struct diff_listing functions = {0};
    bool ok = blame_find(&blame, diff->profiles, diff->labels, CYCLES_EVENT, error) &&
              diff_listing_build(&functions, &blame.diff, &function_listing, error);
    found->change = diff_total_change(diff_find_event(diff, CYCLES_EVENT, error));
    for (const struct cause *cause = causes; ok && cause->event != NULL; cause++) {
        const struct diff_event *event = diff_find_event(diff, cause->event, error);
        if (diff_total_change(event) != 0) {
            add_cause(found, cause, event, &blame.lines, &functions);
        }
    }
    diff_listing_free(&functions);
    blame_free(&blame);
    return ok;
}

void diff_causes_free(struct diff_causes *found) {
    arrfree(found->rows);
    arena_free(&found->arena);
}

/* Of the causes that went the way of the whole; NaN for the others. */
static double share_of(const struct diff_causes *found, const struct cause_change *row) {
    double sum = 0;
    for (size_t i = 0; i < arrlenu(found->rows); i++) {
        sum += fmax(0, (double)along(found->rows[i].change, found->change));
    }
    return along(row->change, found->change) > 0 ? (double)along(row->change, found->change) / sum : NAN;
}

static const char *rounded(int64_t change, struct arena *arena) {
    static const char prefixes[] = " kMGTPE";
    double amount = (double)change;
    const char *prefix = prefixes;
    for (; fabs(amount) >= 999.95; prefix++) {
        amount /= 1000;
    }
    return prefix == prefixes ? arena_format(arena, "%+" PRId64, change)
                              : arena_format(arena, "%+.1f %c", amount, *prefix);
}

const char *diff_causes_sentence(const struct diff_causes *found, struct arena *arena) {
    if (found->rows == NULL || found->change == 0) {
        return NULL;
    }
    const double worth_naming = 0.25;
    const char *text = arena_format(arena, "%s cycles", rounded(found->change, arena));
    for (size_t i = 0; i < arrlenu(found->rows) && (i == 0 || share_of(found, &found->rows[i]) >= worth_naming); i++) {
        const struct cause_change *row = &found->rows[i];
        text = arena_format(arena, "%s%c %.0f%% from %s", text, i == 0 ? ',' : ';', 100 * share_of(found, row),
                            row->cause->words);
        if (row->file != NULL) {
            text = arena_format(arena, "%s, at %s:%" PRIu64, text, text_file_name(row->file), row->line);
        } else if (row->function != NULL) {
            text = arena_format(arena, "%s, in %s", text, row->function);
        }
    }
    return text;
}

void diff_causes_add_sentence(const struct diff_causes *found, struct document *document) {
    const char *sentence = diff_causes_sentence(found, &document->arena);
    if (sentence != NULL) {
        document_add(document, BLOCK_LINE, "%s", sentence);
    }
}

void diff_causes_add_table(const struct diff_causes *found, struct document *document) {
    if (found->rows == NULL) {
        return;
    }
    struct table *table = document_table(document);
    table_column(table, CYCLES_EVENT, COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    table_column(table, "cause", COLUMN_TEXT);
    table_column(table, "most at", COLUMN_PATH);
    table_column(table, "function", COLUMN_FUNCTION);
    for (const struct cause_change *row = found->rows; row < arrend(found->rows); row++) {
        if (llabs(row->change) < llabs(found->rows->change) / LEAST_SHOWN) {
            continue;
        }
        table_change(table, row->change);
        table_percent(table, share_of(found, row), 1);
        table_text(table, row->cause->words);
        row->file != NULL ? table_format(table, "%s:%" PRIu64, text_file_name(row->file), row->line)
                          : table_blank(table);
        table_text(table, row->function);
    }
}

void diff_causes_write_json(const struct diff_causes *found, struct json *json) {
    json_begin_array(json, "causes");
    for (const struct cause_change *row = found->rows; row < arrend(found->rows); row++) {
        json_begin_object(json, NULL);
        json_text(json, "name", row->cause->words);
        json_text(json, "event", row->cause->event);
        json_integer(json, "change", row->change);
        json_real(json, "share", share_of(found, row));
        json_text(json, "function", row->function);
        json_text(json, "file", row->file);
        row->file != NULL ? json_count(json, "line", row->line) : json_null(json, "line");
        json_end_object(json);
    }
    json_end_array(json);
}
