#include "suite/views.h"

#include <math.h>

/* Whole amounts are written as integers, which lose nothing. */
static void write_per_iteration(struct json *json, const char *key, uint64_t total, uint64_t iterations) {
    total % iterations == 0 ? json_count(json, key, total / iterations)
                            : json_real(json, key, (double)total / (double)iterations);
}

/* The amounts of some benchmark that was measured, or NULL. All have the same events. */
static const struct amount *sample_amounts(const struct results *results) {
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        if (results->benchmarks[i].amounts != NULL) {
            return results->benchmarks[i].amounts;
        }
    }
    return NULL;
}

static void write_events(struct json *json, const struct amount *events) {
    json_text(json, "source", profile_source_names[SOURCE_EXACT]);
    json_begin_array(json, "events");
    for (size_t i = 0; i < arrlenu(events); i++) {
        json_begin_object(json, NULL);
        json_text(json, "name", events[i].event);
        json_text(json, "source", profile_source_names[events[i].source]);
        json_end_object(json);
    }
    json_end_array(json);
}

/* `benchmark` may be NULL. What it did not measure of `events` is null. */
static void write_amounts(struct json *json, const struct benchmark *benchmark, const struct amount *events) {
    if (benchmark == NULL || benchmark->outcome != OUTCOME_MEASURED) {
        json_null(json, "iterations");
        for (size_t i = 0; i < arrlenu(events); i++) {
            json_null(json, events[i].event);
        }
        return;
    }
    json_count(json, "iterations", benchmark->iterations);
    for (size_t i = 0; i < arrlenu(benchmark->amounts); i++) {
        write_per_iteration(json, benchmark->amounts[i].event, benchmark->amounts[i].total, benchmark->iterations);
    }
    write_per_iteration(json, "spread", benchmark->amounts[0].spread, benchmark->iterations);
}

static void write_origin(struct json *json, const struct results *results) {
    json_text(json, "commit", results->commit);
    results->commit != NULL ? json_bool(json, "uncommitted_changes", results->has_changes)
                            : json_null(json, "uncommitted_changes");
}

void results_write_json(struct json *json, const void *subject) {
    const struct results *results = subject;
    const struct amount *events = sample_amounts(results);
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    write_origin(json, results);
    write_events(json, events);
    json_texts(json, "warnings", results->warnings);
    json_begin_array(json, "benchmarks");
    for (size_t i = 0; i < arrlenu(results->benchmarks); i++) {
        const struct benchmark *benchmark = &results->benchmarks[i];
        json_begin_object(json, NULL);
        json_text(json, "name", benchmark->name);
        json_text(json, "harness", benchmark->harness);
        json_text(json, "status", outcome_names[benchmark->outcome]);
        json_text(json, "message", benchmark->message);
        write_amounts(json, benchmark, events);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_changes(struct json *json, const struct verdict *verdict, const struct amount *events) {
    for (int is_percent = 0; is_percent <= 1; is_percent++) {
        json_begin_object(json, is_percent ? "percent" : "change");
        for (size_t i = 0; i < arrlenu(events); i++) {
            double old = benchmark_per_iteration(verdict->sides[OLD], events[i].event);
            double change = benchmark_per_iteration(verdict->sides[NEW], events[i].event) - old;
            json_real(json, events[i].event, is_percent ? 100 * change / old : change);
        }
        json_end_object(json);
    }
}

static void write_culprits(struct json *json, const char *key, const struct culprit *culprits) {
    json_begin_array(json, key);
    for (size_t i = 0; i < arrlenu(culprits); i++) {
        json_begin_object(json, NULL);
        json_text(json, culprits[i].line != 0 ? "file" : "name", culprits[i].name);
        if (culprits[i].line != 0) {
            json_count(json, "line", culprits[i].line);
        }
        json_real(json, "change", culprits[i].change);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_verdict(struct json *json, const struct verdicts *verdicts, const struct verdict *verdict,
                          const struct amount *events) {
    json_begin_object(json, NULL);
    json_text(json, "name", verdict->name);
    json_text(json, "harness", verdict->sides[verdict->sides[NEW] != NULL]->harness);
    json_text(json, "status", verdict_names[verdict->kind]);
    json_bool(json, "passed", !verdict_fails(verdicts, verdict));
    json_bool(json, "accepted", verdict->is_accepted);
    json_text(json, "message", verdict->message);
    write_amounts(json, verdict->sides[NEW], events);
    for (int side = OLD; side < SIDES; side++) {
        const char *key = side == OLD ? "old" : "new";
        if (verdict->sides[side] == NULL || verdict->sides[side]->outcome != OUTCOME_MEASURED) {
            json_null(json, key);
            continue;
        }
        json_begin_object(json, key);
        write_amounts(json, verdict->sides[side], events);
        json_end_object(json);
    }
    write_changes(json, verdict, events);
    write_culprits(json, "own_lines", verdict->lines);
    write_culprits(json, "functions", verdict->functions);
    json_end_object(json);
}

/* One for each limit that was exceeded, or one with no event. */
static void write_failures(struct json *json, const struct verdict *verdict) {
    for (size_t i = 0; i == 0 || i < arrlenu(verdict->rises); i++) {
        struct rise rise = verdict->rises != NULL ? verdict->rises[i] : (struct rise){.amounts = {NAN, NAN}};
        json_begin_object(json, NULL);
        json_text(json, "scope", "benchmark");
        json_text(json, "name", verdict->name);
        json_text(json, "status", verdict_names[verdict->kind]);
        json_text(json, "region", rise.part);
        json_text(json, "event", rise.event);
        json_text(json, "limit", rise.limit);
        json_real(json, "old", rise.amounts[OLD]);
        json_real(json, "new", rise.amounts[NEW]);
        json_end_object(json);
    }
}

static void write_gate(struct json *json, const struct verdicts *verdicts) {
    size_t failures = verdicts_count_failures(verdicts);
    if (!verdicts->is_gated && failures == 0) {
        json_null(json, "gate");
        return;
    }
    json_begin_object(json, "gate");
    json_bool(json, "passed", failures == 0);
    json_begin_array(json, "failures");
    for (size_t i = 0; i < arrlenu(verdicts->list); i++) {
        if (verdict_fails(verdicts, &verdicts->list[i])) {
            write_failures(json, &verdicts->list[i]);
        }
    }
    json_end_array(json);
    json_end_object(json);
}

void verdicts_write_json(struct json *json, const void *subject) {
    const struct verdicts *verdicts = subject;
    const struct amount *events = sample_amounts(verdicts->sides[NEW]);
    events = events != NULL ? events : sample_amounts(verdicts->sides[OLD]);
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    for (int side = OLD; side < SIDES; side++) {
        json_begin_object(json, side == OLD ? "old" : "new");
        json_text(json, "label", verdicts->sides[side]->label);
        write_origin(json, verdicts->sides[side]);
        json_end_object(json);
    }
    write_events(json, events);
    json_texts(json, "warnings", verdicts->warnings);
    write_gate(json, verdicts);
    json_begin_array(json, "benchmarks");
    for (size_t i = 0; i < arrlenu(verdicts->list); i++) {
        write_verdict(json, verdicts, &verdicts->list[i], events);
    }
    json_end_array(json);
    json_end_object(json);
}
