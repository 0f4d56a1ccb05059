#include "cli/suite_outputs.h"

static const struct option_row call_options[] = {
    {"callers", 0, "GLOB", "the calls to these functions", option_text, offsetof(struct report_options, callers_of)},
    {"callees", 0, "GLOB", "the calls that these functions make", option_text,
     offsetof(struct report_options, callees_of)},
    {0},
};

static bool choose_call_view(struct report_options *options, struct error *error) {
    if (options->callers_of == NULL && options->callees_of == NULL) {
        return true;
    }
    const struct report_view *view = report_find_view("call", error);
    if (options->view != NULL && options->view != view) {
        return fail(error, "--callers and --callees show calls, so they do not go with --by %s", options->view->name);
    }
    options->view = view;
    return true;
}

static bool report_suite(struct outputs *outputs, const struct invocation *invocation, struct error *error) {
    struct results results = {0};
    bool ok = suite_outputs_prepare(outputs, invocation, error) &&
              results_load(&results, invocation->arguments[0], error) && suite_outputs_show(outputs, &results, error);
    results_free(&results);
    return ok;
}

static bool report_profile(struct outputs *outputs, const char *benchmark, struct invocation *invocation,
                           struct error *error) {
    const char *path = invocation->arguments[0];
    sources_set_profile(&outputs->sources, path);
    return outputs_prepare(outputs, invocation, error) &&
           outputs_finish(outputs, invocation,
                          saved_profile_load(path, benchmark, outputs_need_instructions(outputs), error), error);
}

static bool run_report(struct invocation *invocation, struct error *error) {
    struct outputs outputs = {0};
    const char *benchmark = NULL;
    const struct option_group groups[] = {{view_options, &outputs},
                                          {call_options, &outputs.report},
                                          {benchmark_options, &benchmark},
                                          {basic_output_options, &outputs},
                                          {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (invocation->count == 1 || options_fail_usage(invocation, error)) &&
              choose_call_view(&outputs.report, error) &&
              (benchmark == NULL && results_are_in(invocation->arguments[0])
                   ? report_suite(&outputs, invocation, error)
                   : report_profile(&outputs, benchmark, invocation, error));
    outputs_free(&outputs);
    return ok;
}

const struct command report_command = {
    .name = "report",
    .summary = "show or export a saved profile",
    .operands = "PROFILE",
    .help = "Examples:\n"
            "  tally report app.tally --by line --top 20\n"
            "  tally report app.tally --by mnemonic --only-image app\n"
            "  tally report app.tally --group 'GC=GC_*,libgc*' --format markdown\n"
            "  tally report app.tally --callers malloc          (of a run with --calls)\n"
            "  tally report app.tally --format callgrind > callgrind.out\n",
    .run = run_report,
};
