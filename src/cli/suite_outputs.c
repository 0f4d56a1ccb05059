#include "cli/suite_outputs.h"

#include "profile/store.h"
#include "suite/views.h"

const struct option_row benchmark_options[] = {
    {"benchmark", 0, "NAME", "of a suite's results, take this benchmark's profile", option_text, 0},
    {0},
};

const struct option_row accept_options[] = {
    {"accept", 0, "GLOB", "these benchmarks may be gone or broken; can be repeated", option_texts, 0},
    {0},
};

const struct option_row suite_view_options[] = {
    {"format", 0, "FORMAT", "text, markdown, csv or json", option_table_format,
     offsetof(struct outputs, report.format)},
    {"columns", 0, "EVENT,...", "the events to show, or all", option_list, offsetof(struct outputs, report.events)},
    {"top", 0, "N", "show N rows of a comparison, or all", option_top, offsetof(struct outputs, report.top)},
    {0},
};

struct profile *saved_profile_load(const char *path, const char *benchmark, bool with_instructions,
                                   struct error *error) {
    return benchmark != NULL ? results_load_profile(path, benchmark, with_instructions, error)
                             : profile_load(path, with_instructions, error);
}

bool suite_outputs_prepare(struct outputs *outputs, const struct invocation *invocation, struct error *error) {
    if (outputs->report.view != NULL || outputs->report.sort != NULL || outputs->html_path != NULL ||
        outputs->selection.groups != NULL || outputs->selection.inlined || selection_filters(&outputs->selection)) {
        return fail(error, "views, filters and pages are of one profile; choose a benchmark with --benchmark NAME");
    }
    outputs->profile_kind = &results_output;
    return outputs_limit_formats(outputs, error) && outputs_prepare(outputs, invocation, error);
}

bool suite_outputs_save(const struct outputs *outputs, struct results *results, struct error *error) {
    struct output output;
    return outputs->profile_path == NULL ||
           (outputs_open(outputs, &output, outputs->profile_path, &results_output, error) &&
            output_finish(&output, results_write(results, output.stream, error), error));
}

/* Tables for programs have no place for them. */
static void print_warnings(const struct outputs *outputs, const char **warnings) {
    for (size_t i = 0; (outputs->quiet || report_is_data(&outputs->report)) && i < arrlenu(warnings); i++) {
        print_message(warnings[i]);
    }
}

bool suite_outputs_show(const struct outputs *outputs, const struct results *results, struct error *error) {
    struct document document = {0};
    bool ok = outputs_write_json(outputs, results_write_json, results, error) &&
              results_add_to_document(results, &outputs->report, &document, error) &&
              outputs_write_document(outputs, &document, error);
    print_warnings(outputs, results->warnings);
    document_free(&document);
    return ok;
}

/* Says on stderr what a report that went to a file or a pipe would hide from a CI log. */
static bool conclude(const struct verdicts *verdicts, struct invocation *invocation, struct error *error) {
    for (const struct verdict *verdict = verdicts->list; verdict < arrend(verdicts->list); verdict++) {
        if (verdict->kind == VERDICT_NOT_COMPARABLE) {
            return fail(error, "%s: %s", verdict->name, verdict->message);
        }
        if (verdict_fails(verdicts, verdict) && invocation->status == 0) {
            size_t others = verdicts_count_failures(verdicts) - 1;
            char *message = xformat(others > 0 ? "%s: %s; %zu more failed the gate" : "%s: %s", verdict->name,
                                    verdict_names[verdict->kind], others);
            print_message(message);
            free(message);
            invocation->status = STATUS_GATE_FAILED;
        }
    }
    return true;
}

bool suite_outputs_gate(const struct outputs *outputs, struct verdicts *verdicts, struct invocation *invocation,
                        struct error *error) {
    struct document document = {0};
    bool ok = verdicts_judge(verdicts, error) && outputs_write_json(outputs, verdicts_write_json, verdicts, error) &&
              verdicts_add_to_document(verdicts, &outputs->report, &document, error) &&
              outputs_write_document(outputs, &document, error);
    print_warnings(outputs, verdicts->warnings);
    ok = ok && conclude(verdicts, invocation, error);
    document_free(&document);
    verdicts_free(verdicts);
    return ok;
}
