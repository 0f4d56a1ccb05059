#include "report/blame.h"

#include "report/comparison.h"

#include <string.h>

/* A line is named if it has a hundredth of the largest rise. */
enum { MOST_LINES = 5, LEAST_SHARE = 100, MUCH = 10 };

static bool is_own(const struct diff_row *row) {
    return strcmp(row->name, NO_OWN_LINE) != 0;
}

bool blame_find(struct blame *blame, const struct profile *const profiles[SIDES], const char *const labels[SIDES],
                const char *event, struct error *error) {
    blame_free(blame);
    *blame = (struct blame){.diff = {.profiles = {profiles[OLD], profiles[NEW]}, .labels = {labels[OLD], labels[NEW]}}};
    if (!diff_begin(&blame->diff, &(struct report_options){.sort = event}, error) ||
        (blame->diff.lead->in_rows && !diff_listing_build(&blame->lines, &blame->diff, &own_line_listing, error))) {
        return false;
    }
    bool has_own[SIDES] = {false};
    for (const struct diff_row *row = blame->lines.rows; row < arrend(blame->lines.rows); row++) {
        has_own[OLD] |= is_own(row) && row->costs[OLD] != NULL;
        has_own[NEW] |= is_own(row) && row->costs[NEW] != NULL;
    }
    if (!has_own[OLD] || !has_own[NEW]) {
        arrfree(blame->lines.rows);
    }
    return true;
}

static int64_t largest_rise(const struct blame *blame) {
    int64_t largest = 0;
    for (size_t i = 0; i < arrlenu(blame->lines.rows); i++) {
        int64_t change = diff_change(&blame->lines.rows[i], blame->diff.lead);
        largest = change > largest ? change : largest;
    }
    return largest;
}

bool blame_lacks_calls(const struct blame *blame) {
    for (size_t i = 0; i < arrlenu(blame->lines.rows) && !diff_has_calls(&blame->diff) && blame->diff.script == NULL;
         i++) {
        if (!is_own(&blame->lines.rows[i])) {
            return diff_change(&blame->lines.rows[i], blame->diff.lead) > largest_rise(blame) / MUCH;
        }
    }
    return false;
}

void blame_add_to_document(const struct blame *blame, struct document *document) {
    struct diff_listing risen = {.kind = &own_line_listing};
    int64_t least = largest_rise(blame) / LEAST_SHARE;
    for (size_t i = 0; i < arrlenu(blame->lines.rows); i++) {
        if (diff_change(&blame->lines.rows[i], blame->diff.lead) > least) {
            arrput(risen.rows, blame->lines.rows[i]);
        }
    }
    if (risen.rows != NULL) {
        document_add(document, BLOCK_LINE, "Your lines that rose most%s:",
                     blame->is_from_reruns ? ", in one more run of each command with --calls" : "");
        comparison_add_listing(&blame->diff, &risen, &(struct report_options){0}, MOST_LINES, document);
    }
    if (blame_lacks_calls(blame)) {
        document_add(document, BLOCK_NOTE, "Count both with --calls to charge library code to the lines that call it.");
    }
    arrfree(risen.rows);
}

void blame_free(struct blame *blame) {
    diff_listing_free(&blame->lines);
    diff_free(&blame->diff);
}
