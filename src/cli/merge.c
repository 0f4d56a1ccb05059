#include "profile/merge.h"
#include "cli/outputs.h"
#include "profile/store.h"

static bool add_file(struct merger *merger, const char *path, struct error *error) {
    struct profile *part = profile_load(path, true, error);
    bool ok = part != NULL && (merger_add(merger, part, error) || fail_within(error, "cannot merge %s", path));
    profile_free(part);
    return ok;
}

static bool run_merge(struct invocation *invocation, struct error *error) {
    struct outputs outputs = {0};
    struct merger merger = {0};
    const struct option_group groups[] = {
        {save_options, &outputs}, {view_options, &outputs}, {basic_output_options, &outputs}, {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (outputs.profile_path != NULL || fail(error, "merge needs -o FILE, for the merged profile")) &&
              outputs_prepare(&outputs, invocation, error);
    for (int i = 0; ok && i < invocation->count; i++) {
        ok = add_file(&merger, invocation->arguments[i], error);
    }
    merger_free(&merger);
    if (ok) {
        profile_remark(merger.sum, REMARK_NOTE, "Merged from several profiles; the command is that of the first.");
        ok = outputs_finish(&outputs, invocation, merger.sum, error);
    } else {
        profile_free(merger.sum);
    }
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
            "The profiles must have the same events. The sum is incomplete, or failed, if any of them is.\n",
    .run = run_merge,
};
