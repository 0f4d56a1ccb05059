#include "cli/comparing.h"

#include "cli/page_output.h"
#include "profile/regions.h"

static bool parse_threshold(void *field, const char *text, struct error *error) {
    return threshold_parse(arraddnptr(*(struct threshold **)field, 1), text, error);
}

const struct option_row gate_options[] = {
    {"fail-above", 0, "LIMIT",
     "exit with 1 if the total, a region or an opcode rose by\n"
     "more than this: 1%, +5000, loads=2% or any=5%; can be repeated",
     parse_threshold, offsetof(struct comparing, thresholds)},
    {"ignore-failure", 0, NULL, "accept programs that exit with a status other than 0", option_flag,
     offsetof(struct comparing, ignore_failure)},
    {0},
};

bool comparing_prepare(struct comparing *comparing, const struct invocation *invocation, struct error *error) {
    return outputs_limit_formats(&comparing->outputs, error) && outputs_prepare(&comparing->outputs, invocation, error);
}

/* A command may find its work done when it runs again. */
static bool did_the_same(const struct profile *first, const struct profile *again) {
    uint64_t usual = first->events[0].total;
    return again->events[0].total >= usual - usual / 10 && again->events[0].total <= usual + usual / 10;
}

static const struct profile *with_calls(struct comparing *comparing, size_t index, bool whole) {
    while (arrlenu(comparing->with_calls) <= 2 * index + whole) {
        arrput(comparing->with_calls, NULL);
    }
    struct profile **profile = &comparing->with_calls[2 * index + whole];
    struct error ignored;
    if (*profile == NULL && (*profile = comparing->count_calls(comparing->state, index, whole)) != NULL &&
        !(profile_select(*profile, &comparing->outputs.selection, &ignored) &&
          (whole || did_the_same(comparing->profiles[index], *profile)))) {
        profile_free(*profile);
        *profile = NULL;
    }
    return *profile;
}

/* The verdict is settled, and stands whatever becomes of the further runs. */
static bool find_own_lines(struct comparing *comparing, size_t index, struct comparison *comparison,
                           struct error *error) {
    const struct gate *gate = &comparison->gate;
    struct blame *blame = &comparison->blame;
    if (gate->problem != NULL || gate->failures == NULL) {
        return true;
    }
    const char *row = gate->failures[0].name;
    bool whole = row != NULL && profile_omits_other_threads(comparison->diff.profiles[NEW]) &&
                 (region_is_of_other_threads(row) || gate->failures[0].together_with != NULL);
    if (!whole &&
        !blame_find(blame, comparison->diff.profiles, comparison->diff.labels, gate->failures[0].event, error)) {
        return false;
    }
    const struct profile *reruns[SIDES];
    if (comparing->count_calls == NULL || !(whole || blame_lacks_calls(blame)) ||
        (reruns[OLD] = with_calls(comparing, 0, whole)) == NULL ||
        (reruns[NEW] = with_calls(comparing, index, whole)) == NULL) {
        return true;
    }
    bool ok = blame_find(blame, reruns, comparison->diff.labels, gate->failures[0].event, error);
    blame->is_from_reruns = true;
    return ok;
}

static bool compare_with_first(struct comparing *comparing, size_t index, struct comparison *comparison,
                               struct error *error) {
    const struct report_options *options = &comparing->outputs.report;
    *comparison = (struct comparison){
        .diff = {.profiles = {comparing->profiles[0], comparing->profiles[index]},
                 .labels = {comparing->labels[0], comparing->labels[index]}},
        .gate = {.thresholds = comparing->thresholds},
    };
    if (comparing->doubt != NULL && comparing->thresholds != NULL) {
        comparison->gate.problem = comparing->doubt;
    } else if (comparing->doubt != NULL) {
        arrput(comparison->diff.warnings, comparing->doubt);
    }
    return diff_begin(&comparison->diff, options, error) &&
           gate_judge(&comparison->gate, &comparison->diff, comparing->ignore_failure, error) &&
           comparison_list(comparison, options, error) && find_own_lines(comparing, index, comparison, error);
}

static void write_one(struct json *json, const void *subject) {
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    comparison_write_json(subject, json);
    json_end_object(json);
}

static void write_list(struct json *json, const void *subject) {
    const struct comparison *comparisons = subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_begin_array(json, "comparisons");
    for (size_t i = 0; i < arrlenu(comparisons); i++) {
        write_one(json, &comparisons[i]);
    }
    json_end_array(json);
    json_end_object(json);
}

static bool write_outputs(const struct comparing *comparing, const struct comparison *comparisons,
                          struct error *error) {
    const struct outputs *outputs = &comparing->outputs;
    struct document document = {0};
    if (arrlen(comparisons) > 1 && report_leads_with_verdict(&outputs->report)) {
        comparisons_add_verdict(comparisons, &document);
    }
    for (size_t i = 0; i < arrlenu(comparisons); i++) {
        comparison_add_to_document(&comparisons[i], &outputs->report, &document);
    }
    bool ok = outputs_write_json(outputs, comparing->as_list ? write_list : write_one, comparisons, error) &&
              outputs_write_document(outputs, &document, error);
    document_free(&document);
    return ok;
}

/* Says on stderr what a report that went to a file or a pipe would hide from a CI log. */
static bool conclude(const struct outputs *outputs, const struct comparison *comparison, struct invocation *invocation,
                     struct error *error) {
    const struct gate *gate = &comparison->gate;
    for (size_t i = 0; report_is_data(&outputs->report) && i < arrlenu(comparison->diff.warnings); i++) {
        print_message(comparison->diff.warnings[i]);
    }
    if (gate->problem != NULL) {
        return fail(error, "%s", gate->problem);
    }
    if (gate->failures != NULL) {
        const struct gate_failure *first = &gate->failures[0];
        char *message =
            xformat("%s: %s rose by more than %s in %s %s", comparison->diff.labels[NEW], first->event, first->limit,
                    first->name != NULL ? first->scope : "the", first->name != NULL ? first->name : first->scope);
        print_message(message);
        free(message);
        invocation->status = STATUS_GATE_FAILED;
    }
    return true;
}

bool comparing_finish(struct comparing *comparing, struct invocation *invocation, struct error *error) {
    struct comparison *comparisons = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(comparing->profiles); i++) {
        ok = (profile_select(comparing->profiles[i], &comparing->outputs.selection, error) ||
              fail_within(error, "%s", comparing->labels[i])) &&
             (i == 0 || compare_with_first(comparing, i, arraddnptr(comparisons, 1), error));
    }
    ok = ok && write_outputs(comparing, comparisons, error) &&
         page_output_comparisons(&comparing->outputs, comparisons, error);
    for (size_t i = 0; i < arrlenu(comparisons); i++) {
        ok = ok && conclude(&comparing->outputs, &comparisons[i], invocation, error);
        comparison_free(&comparisons[i]);
    }
    arrfree(comparisons);
    return ok;
}

void comparing_free(struct comparing *comparing) {
    for (size_t i = 0; i < arrlenu(comparing->profiles); i++) {
        profile_free(comparing->profiles[i]);
    }
    for (size_t i = 0; i < arrlenu(comparing->with_calls); i++) {
        profile_free(comparing->with_calls[i]);
    }
    arrfree(comparing->with_calls);
    arrfree(comparing->profiles);
    arrfree(comparing->labels);
    arrfree(comparing->thresholds);
    outputs_free(&comparing->outputs);
}
