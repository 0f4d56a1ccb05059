#include "report/comparison.h"

#include <string.h>

static const char *const side_names[SIDES] = {"old", "new"};

static void write_cost(struct json *json, const struct diff *diff, const uint64_t *cost, int side) {
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        if (diff->events[i].in_rows) {
            json_count(json, diff->events[i].name, cost[diff->events[i].index[side]]);
        }
    }
}

static void write_side(struct json *json, const struct diff *diff, const struct diff_listing *listing,
                       const struct diff_row *row, int side) {
    const struct listing_kind *kind = listing->kind;
    if (row->costs[side] == NULL) {
        json_null(json, side_names[side]);
        return;
    }
    json_begin_object(json, side_names[side]);
    if (kind == &region_listing || kind == &opcode_listing || (listing_is_by_line(kind) && row->numbers[side] != 0)) {
        json_count(json, kind->numbers[0].key, row->numbers[side]);
    }
    write_cost(json, diff, listing->is_inclusive ? row->own[side] : row->costs[side], side);
    const uint64_t *inclusive = listing->is_inclusive ? row->costs[side] : row->inclusive[side];
    if (inclusive != NULL) {
        json_begin_object(json, "inclusive");
        write_cost(json, diff, inclusive, side);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_change(struct json *json, const char *key, const struct diff *diff,
                         const uint64_t *const costs[SIDES]) {
    json_begin_object(json, key);
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        if (diff->events[i].in_rows) {
            json_integer(json, diff->events[i].name,
                         diff_change(&(struct diff_row){.costs = {costs[OLD], costs[NEW]}}, &diff->events[i]));
        }
    }
    json_end_object(json);
}

/* A line that vanished has its old number. */
static void write_own_line(struct json *json, const struct diff_row *row) {
    uint64_t line = row->numbers[row->costs[NEW] != NULL ? NEW : OLD];
    json_text(json, "file", row->image != NULL ? row->name : NULL);
    line != 0 ? json_count(json, "line", line) : json_null(json, "line");
}

static void write_row(struct json *json, const struct diff *diff, const struct diff_listing *listing,
                      const struct diff_row *row) {
    json_begin_object(json, NULL);
    json_text(json, "name", row->name);
    if (row->image != NULL) {
        json_text(json, "image", row->image);
    }
    if (row->context != NULL) {
        json_text(json, diff_context_title(listing->kind), row->context);
    }
    if (listing_is_by_whole_line(listing->kind)) {
        write_own_line(json, row);
    }
    if (row->id != 0) {
        json_count(json, "id", row->id);
        json_count(json, "parent", listing->contexts[row->id - 1].parent);
    }
    json_text(json, "status", diff_row_status(diff, row));
    write_change(json, "change", diff, listing->is_inclusive ? row->own : row->costs);
    if (listing->is_inclusive) {
        write_change(json, "inclusive_change", diff, row->costs);
    }
    write_side(json, diff, listing, row, OLD);
    write_side(json, diff, listing, row, NEW);
    json_end_object(json);
}

static void write_listing(struct json *json, const struct diff *diff, const struct diff_listing *listing) {
    bool has_all = listing->kind == &region_listing || listing->kind == &context_listing;
    json_begin_array(json, listing->kind->plural);
    for (size_t row = 0; row < arrlenu(listing->rows); row++) {
        if (has_all || strcmp(diff_row_status(diff, &listing->rows[row]), "same") != 0) {
            write_row(json, diff, listing, &listing->rows[row]);
        }
    }
    json_end_array(json);
}

static void write_rises(struct json *json, const char *key, const struct gate_failure *rises) {
    json_begin_array(json, key);
    for (size_t i = 0; i < arrlenu(rises); i++) {
        const struct gate_failure *failure = &rises[i];
        json_begin_object(json, NULL);
        json_text(json, "scope", failure->scope);
        json_text(json, "name", failure->name);
        json_text(json, "event", failure->event);
        json_text(json, "limit", failure->limit);
        json_count(json, "old", failure->amounts[OLD]);
        json_count(json, "new", failure->amounts[NEW]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_gate(struct json *json, const struct gate *gate) {
    json_begin_object(json, "gate");
    json_bool(json, "passed", gate->problem == NULL && gate->failures == NULL);
    write_rises(json, "failures", gate->failures);
    if (gate->within_noise != NULL) {
        write_rises(json, "within_noise", gate->within_noise);
    }
    if (gate->unmeasured != NULL) {
        write_rises(json, "unmeasured", gate->unmeasured);
    }
    json_end_object(json);
}

static void write_totals(struct json *json, const struct diff *diff) {
    json_begin_object(json, "change");
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        json_integer(json, diff->events[i].name, diff_total_change(&diff->events[i]));
    }
    json_end_object(json);
    json_begin_object(json, "percent");
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        double change = (double)diff_total_change(&diff->events[i]);
        json_real(json, diff->events[i].name,
                  change != 0 ? 100 * change / (double)diff->events[i].sides[OLD]->total : 0);
    }
    json_end_object(json);
    if (diff_has_runs(diff)) {
        json_begin_object(json, "beyond_noise");
        for (size_t i = 0; i < arrlenu(diff->events); i++) {
            json_bool(json, diff->events[i].name, diff_is_beyond_noise(&diff->events[i]));
        }
        json_end_object(json);
    }
}

void comparison_write_json(const struct comparison *comparison, struct json *json) {
    const struct diff *diff = &comparison->diff;
    json_text(json, "source", profile_source_names[diff->lead->sides[NEW]->source]);
    json_bool(json, "complete", diff->profiles[OLD]->complete && diff->profiles[NEW]->complete);
    json_text(json, "error", comparison->gate.problem);
    json_texts(json, "warnings", diff->warnings);
    for (int side = OLD; side < SIDES; side++) {
        json_begin_object(json, side_names[side]);
        json_text(json, "label", diff->labels[side]);
        report_json_run(json, diff->profiles[side]);
        json_end_object(json);
    }
    write_totals(json, diff);
    if (diff_has_causes(diff)) {
        diff_causes_write_json(&comparison->causes, json);
    }
    comparison->gate.thresholds != NULL ? write_gate(json, &comparison->gate) : json_null(json, "gate");
    bool has_own_lines = false;
    for (size_t i = 0; i < arrlenu(comparison->listings); i++) {
        write_listing(json, diff, &comparison->listings[i]);
        has_own_lines |= comparison->listings[i].kind == &own_line_listing;
    }
    if (!has_own_lines && comparison->blame.lines.rows != NULL) {
        write_listing(json, &comparison->blame.diff, &comparison->blame.lines);
    }
}
