#include "cli/comparing.h"
#include "profile/store.h"

static bool load(struct comparing *comparing, const char *path, struct error *error) {
    if (!outputs_spare(&comparing->outputs, path, error)) {
        return false;
    }
    sources_set_profile(&comparing->outputs.sources, path); /* the page shows the source of the last */
    arrput(comparing->labels, path);
    bool needs_lines = comparing->thresholds != NULL || outputs_need_instructions(&comparing->outputs);
    arrput(comparing->profiles, profile_load(path, needs_lines, error));
    return arrlast(comparing->profiles) != NULL;
}

static bool run_diff(struct invocation *invocation, struct error *error) {
    struct comparing comparing = {0};
    const struct option_group groups[] = {COMPARING_OPTIONS(&comparing), {0}};
    bool ok = options_parse(invocation, groups, 2, error) &&
              (invocation->count == 2 || options_fail_usage(invocation, error)) &&
              comparing_prepare(&comparing, invocation, error) && load(&comparing, invocation->arguments[OLD], error) &&
              load(&comparing, invocation->arguments[NEW], error) && comparing_finish(&comparing, invocation, error);
    comparing_free(&comparing);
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
        "  tally diff old.tally new.tally --fail-above 1% --format markdown > comment.md\n"
        "  tally diff old.tally new.tally --exclude-image 'ld-linux*' --exclude-image 'libLLVM*'\n"
        "\n"
        "Exits with 0, with 1 if a limit is exceeded, and with 2 on any error. A profile that is incomplete or of a\n"
        "program that failed, and filters that select nothing, are errors.\n",
    .run = run_diff,
};
