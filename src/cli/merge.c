#include "profile/merge.h"
#include "cli/suite_outputs.h"
#include "profile/store.h"

static bool add_file(struct merger *merger, const char *path, struct error *error) {
    struct profile *part = profile_load(path, true, error);
    bool ok = part != NULL && (merger_add(merger, part, error) || fail_within(error, "cannot merge %s", path));
    profile_free(part);
    return ok;
}

static bool merge_profiles(struct outputs *outputs, struct invocation *invocation, struct error *error) {
    struct merger merger = {0};
    bool ok = outputs_prepare(outputs, invocation, error);
    for (int i = 0; ok && i < invocation->count; i++) {
        ok = add_file(&merger, invocation->arguments[i], error);
    }
    merger_free(&merger);
    if (!ok) {
        profile_free(merger.sum);
        return false;
    }
    profile_remark(merger.sum, REMARK_NOTE, "Merged from several profiles; the command is that of the first.");
    return outputs_finish(outputs, invocation, merger.sum, error);
}

static bool merge_suites(struct outputs *outputs, const struct invocation *invocation, struct error *error) {
    struct results results = {0};
    bool ok = suite_outputs_prepare(outputs, invocation, error) &&
              results_create(&results, outputs->profile_path, error) &&
              results_join(&results, invocation->arguments, error) && suite_outputs_save(outputs, &results, error) &&
              suite_outputs_show(outputs, &results, error);
    results_free(&results);
    return ok;
}

static bool run_merge(struct invocation *invocation, struct error *error) {
    struct outputs outputs = {0};
    const struct option_group groups[] = {
        {save_options, &outputs}, {view_options, &outputs}, {basic_output_options, &outputs}, {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (outputs.profile_path != NULL || fail(error, "merge needs -o FILE, for the merged profile")) &&
              (results_are_in(invocation->arguments[0]) ? merge_suites(&outputs, invocation, error)
                                                        : merge_profiles(&outputs, invocation, error));
    outputs_free(&outputs);
    return ok;
}

const struct command merge_command = {
    .name = "merge",
    .summary = "sum saved profiles into one",
    .operands = "-o FILE PROFILE...",
    .help = "Examples:\n"
            "  tally merge -o all.tally shard-*.tally\n"
            "\n"
            "The profiles must have the same events. The sum is incomplete, or failed, if any of them is.\n"
            "The results of `tally bench` are joined instead, and its shards must all be there.\n",
    .run = run_merge,
};
