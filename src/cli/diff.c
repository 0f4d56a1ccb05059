#include "cli/comparing.h"
#include "cli/suite_outputs.h"

static bool load(struct comparing *comparing, const char *path, const char *benchmark, struct error *error) {
    if (!outputs_spare(&comparing->outputs, path, error)) {
        return false;
    }
    sources_set_profile(&comparing->outputs.sources, path); /* the page shows the source of the last */
    arrput(comparing->labels, path);
    bool needs_lines = comparing->thresholds != NULL || outputs_need_instructions(&comparing->outputs);
    struct profile *profile = saved_profile_load(path, benchmark, needs_lines, error);
    if (profile != NULL && !needs_lines && causes_apply(profile)) { /* whose report names lines too */
        profile_free(profile);
        profile = saved_profile_load(path, benchmark, true, error);
    }
    arrput(comparing->profiles, profile);
    return profile != NULL;
}

static bool diff_profiles(struct comparing *comparing, const char *benchmark, struct invocation *invocation,
                          struct error *error) {
    return comparing_prepare(comparing, invocation, error) &&
           load(comparing, invocation->arguments[OLD], benchmark, error) &&
           load(comparing, invocation->arguments[NEW], benchmark, error) &&
           (benchmark == NULL || verdict_check_iterations(comparing->profiles, error)) &&
           comparing_finish(comparing, invocation, error);
}

static bool diff_suites(struct comparing *comparing, const char **accepted, struct invocation *invocation,
                        struct error *error) {
    struct results results[SIDES] = {0};
    struct verdicts verdicts = {{&results[OLD], &results[NEW]}, comparing->thresholds, accepted};
    bool ok = suite_outputs_prepare(&comparing->outputs, invocation, error) &&
              results_load(&results[OLD], invocation->arguments[OLD], error) &&
              results_load(&results[NEW], invocation->arguments[NEW], error) &&
              suite_outputs_gate(&comparing->outputs, &verdicts, invocation, error);
    results_free(&results[OLD]);
    results_free(&results[NEW]);
    return ok;
}

static bool run_diff(struct invocation *invocation, struct error *error) {
    struct comparing comparing = {0};
    const char *benchmark = NULL, **accepted = NULL;
    const struct option_group groups[] = {
        COMPARING_OPTIONS(&comparing), {benchmark_options, &benchmark}, {accept_options, &accepted}, {0}};
    bool ok =
        options_parse(invocation, groups, 2, error) &&
        (invocation->count == 2 || options_fail_usage(invocation, error)) &&
        (benchmark == NULL && (results_are_in(invocation->arguments[OLD]) || results_are_in(invocation->arguments[NEW]))
             ? diff_suites(&comparing, accepted, invocation, error)
             : diff_profiles(&comparing, benchmark, invocation, error));
    comparing_free(&comparing);
    arrfree(accepted);
    return ok;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what changed between two saved profiles; the CI gate",
    .operands = "OLD NEW",
    .help =
        "Examples:\n"
        "  tally diff old.tally new.tally\n"
        "  tally diff old.tally new.tally --by line\n"
        "  tally diff old.tally new.tally --benchmark parse      one benchmark of a suite's results\n"
        "  tally diff old.tally new.tally --fail-above 1% --format markdown > comment.md\n"
        "  tally diff old.tally new.tally --exclude-image 'ld-linux*' --exclude-image 'libLLVM*'\n"
        "\n"
        "Exits with 0, with 1 if a limit is exceeded, and with 2 on any error. A profile that is incomplete or of a\n"
        "program that failed, and filters that select nothing, are errors.\n",
    .run = run_diff,
};
