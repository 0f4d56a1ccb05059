/* A profile as JSON. */
#include "report/opcodes.h"
#include "report/stat.h"
#include "report/views.h"

/* These lists are always there; the others only when they have rows. */
static const struct listing_kind *const usual_lists[] = {&image_listing, &function_listing, &thread_listing,
                                                         &process_listing, &region_listing};
static const struct listing_kind *const further_lists[] = {&group_listing, &opcode_listing, &call_listing,
                                                           &script_function_listing, &script_line_listing};

static void write_hit_rates(struct json *json, const struct profile *profile, const uint64_t *cost) {
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        if (hit_rate_applies(rate, profile)) {
            json_real(json, rate->name, hit_rate_of(rate, profile, cost));
        }
    }
}

void report_json_cost(struct json *json, const struct profile *profile, const uint64_t *cost) {
    for (uint32_t event = 0; event < profile->row_events; event++) {
        if (profile->events[event].unmeasured == NULL) {
            json_count(json, profile->events[event].name, cost[event]);
        }
    }
    write_hit_rates(json, profile, cost);
}

static void write_event(struct json *json, const struct profile_event *event) {
    json_begin_object(json, NULL);
    json_text(json, "name", event->name);
    json_text(json, "source", profile_source_names[event->source]);
    if (event->unit != NULL) {
        json_text(json, "unit", event->unit);
    }
    if (event->unmeasured != NULL) {
        json_text(json, "unmeasured", event->unmeasured);
    } else if (event->source == SOURCE_HARDWARE || event->counted_share != 1) {
        json_real(json, "counted_share", event->counted_share);
    }
    if (event->period != 0) {
        json_count(json, "period", event->period);
    }
    if (event->runs != NULL) {
        json_count(json, "spread", profile_event_spread(event));
        json_begin_array(json, "runs");
        for (size_t i = 0; i < arrlenu(event->runs); i++) {
            json_count(json, NULL, event->runs[i]);
        }
        json_end_array(json);
    }
    json_end_object(json);
}

static void write_totals(struct json *json, const struct profile *profile) {
    json_begin_array(json, "events");
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        write_event(json, &profile->events[i]);
    }
    json_end_array(json);
    json_begin_object(json, "totals");
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        const struct profile_event *event = &profile->events[i];
        event->unmeasured == NULL ? json_count(json, event->name, event->total) : json_null(json, event->name);
    }
    json_end_object(json);
    write_hit_rates(json, profile, NULL);
}

/* Hardware counts, where there are any, are what a run of `stat` is about. */
static const char *main_source(const struct profile *profile) {
    const struct profile_event *main = NULL;
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        const struct profile_event *event = &profile->events[i];
        main = event->unmeasured == NULL && (main == NULL || event->source == SOURCE_HARDWARE) ? event : main;
    }
    return main != NULL ? profile_source_names[main->source] : NULL;
}

void report_json_run(struct json *json, const struct profile *profile) {
    json_text(json, "source", main_source(profile));
    json_text(json, "collector", profile->collector);
    json_texts(json, "command", profile->command);
    if (profile->exit_unknown) {
        json_null(json, "exit");
    } else {
        json_begin_object(json, "exit");
        profile->exit_signal != 0 ? json_integer(json, "signal", profile->exit_signal)
                                  : json_integer(json, "code", profile->exit_code);
        json_end_object(json);
    }
    json_bool(json, "complete", profile->complete);
    json_texts(json, "warnings", profile->remarks[REMARK_WARNING]);
    json_texts(json, "notes", profile->remarks[REMARK_NOTE]);
    json_texts(json, "varies", profile->remarks[REMARK_VARIES]);
    json_begin_object(json, "facts");
    for (size_t i = 0; i < arrlenu(profile->facts); i++) {
        json_text(json, profile->facts[i].key, profile->facts[i].value);
    }
    json_end_object(json);
    write_totals(json, profile);
    report_json_ratios(json, profile);
    report_json_averages(json, profile, NULL);
}

static void write_row(struct json *json, const struct profile *profile, const struct listing *listing,
                      const struct listing_row *row) {
    const struct listing_kind *kind = listing->kind;
    bool has_line = !listing_is_by_line(kind) || row->numbers[0] != 0;
    bool has_name = has_line || (listing_is_by_whole_line(kind) && row->image != PROFILE_NONE);
    json_begin_object(json, NULL);
    json_text(json, listing_is_by_line(kind) || kind == &call_listing ? kind->singular : "name",
              has_name ? row->name : NULL);
    for (int i = 0; i < LISTING_FIELDS && kind->labels[i].key != NULL; i++) {
        json_text(json, kind->labels[i].key, row->labels[i]);
    }
    for (int i = 0; i < LISTING_FIELDS && kind->numbers[i].key != NULL; i++) {
        has_line || i > 0 ? json_count(json, kind->numbers[i].key, row->numbers[i])
                          : json_null(json, kind->numbers[i].key);
    }
    if (kind == &function_listing && profile->functions[row->function].aliases != NULL) {
        json_texts(json, "aliases", profile->functions[row->function].aliases);
    }
    if (kind == &function_listing && profile->functions[row->function].was_inlined) {
        json_bool(json, "inlined", true);
    }
    if (listing->has_calls) {
        listing_row_lacks_calls(listing, row) ? json_null(json, "call_count")
                                              : json_count(json, "call_count", row->calls);
    }
    report_json_cost(json, profile, row->cost);
    if (kind == &group_listing) {
        report_json_averages(json, profile, row->cost);
    }
    if (listing->has_inclusive) {
        json_begin_object(json, "inclusive");
        report_json_cost(json, profile, row->inclusive);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_listing(struct json *json, const struct profile *profile, struct listing *listing,
                          const struct figures *figures, size_t limit) {
    listing_sort(listing, figures->order, figures->lead);
    json_begin_array(json, listing->kind->plural);
    for (size_t i = 0; i < arrlenu(listing->rows) && i < limit; i++) {
        write_row(json, profile, listing, &listing->rows[i]);
    }
    json_end_array(json);
}

static void write_opcode_pairs(struct json *json, const struct profile *profile) {
    struct profile_opcode_pair *pairs = opcode_pairs_sorted(profile);
    json_begin_array(json, "opcode_pairs");
    for (size_t i = 0; i < arrlenu(profile->opcode_pairs); i++) {
        json_begin_object(json, NULL);
        json_text(json, "first", profile->opcodes[pairs[i].first].name);
        json_text(json, "second", profile->opcodes[pairs[i].second].name);
        json_count(json, "executions", pairs[i].executions);
        json_end_object(json);
    }
    json_end_array(json);
    free(pairs);
}

static void write_lists(struct json *json, const struct profile *profile, const struct listing_kind *written,
                        const struct figures *figures, size_t limit) {
    for (size_t i = 0; i < COUNT_OF(usual_lists) + COUNT_OF(further_lists); i++) {
        bool is_usual = i < COUNT_OF(usual_lists);
        const struct listing_kind *kind = is_usual ? usual_lists[i] : further_lists[i - COUNT_OF(usual_lists)];
        struct listing listing = {0};
        if (kind != written && listing_build(&listing, kind, profile, &(struct error){0})) {
            if (is_usual || listing.rows != NULL) {
                write_listing(json, profile, &listing, figures, limit);
            }
        }
        listing_free(&listing);
    }
    if (profile->opcode_pairs != NULL) {
        write_opcode_pairs(json, profile);
    }
}

bool report_write_json(const struct profile *profile, const struct report_options *options, FILE *out,
                       struct error *error) {
    struct listing viewed = {0};
    struct figures figures = {0};
    bool ok = options->view != NULL && options->view->listing != NULL
                  ? report_prepare_listing(profile, options, &viewed, &figures, error)
                  : profile->functions == NULL || figures_choose(&figures, profile, options, error);
    if (ok) {
        struct json json = {.out = out};
        size_t limit = report_limit(options, SIZE_MAX);
        json_begin_object(&json, NULL);
        json_count(&json, "format", JSON_FORMAT);
        report_json_run(&json, profile);
        write_lists(&json, profile, viewed.kind, &figures, limit);
        if (viewed.kind == &mnemonic_listing) {
            json_real(&json, "vector_share",
                      (double)mnemonic_class_total(&viewed, CLASS_VECTOR, figures.lead) /
                          (double)profile->events[figures.lead].total);
        }
        if (viewed.kind != NULL) {
            write_listing(&json, profile, &viewed, &figures, limit);
        }
        json_end_object(&json);
    }
    listing_free(&viewed);
    return ok;
}
