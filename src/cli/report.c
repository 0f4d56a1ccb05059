#include "cli/outputs.h"
#include "profile/store.h"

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

static bool run_report(struct invocation *invocation, struct error *error) {
    struct outputs outputs = {0};
    const struct option_group groups[] = {
        {view_options, &outputs}, {call_options, &outputs.report}, {basic_output_options, &outputs}, {0}};
    struct profile *profile = NULL;
    if (options_parse(invocation, groups, 1, error) &&
        (invocation->count == 1 || options_fail_usage(invocation, error)) && choose_call_view(&outputs.report, error) &&
        outputs_prepare(&outputs, invocation, error)) {
        sources_set_profile(&outputs.sources, invocation->arguments[0]);
        profile = profile_load(invocation->arguments[0], outputs_need_instructions(&outputs), error);
    }
    bool ok = outputs_finish(&outputs, invocation, profile, error);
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
