#include "cli/engine_options.h"
#include "cli/outputs.h"

static bool run_count(struct invocation *invocation, struct error *error) {
    struct exact_options options = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{engine_options, &options}, OUTPUT_OPTIONS(&outputs), {0}};
    if (!options_parse(invocation, groups, 1, error) || !outputs_prepare(&outputs, invocation, error)) {
        return false;
    }
    options.instructions = outputs_need_instructions(&outputs);
    options.progress = !outputs.quiet;
    struct profile *profile = exact_collect(invocation->arguments, &options, error);
    return profile != NULL && outputs_finish(&outputs, invocation, profile, error);
}

const struct command count_command = {
    .name = "count",
    .summary = "count exactly what a program executes, and where",
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .help = "Examples:\n"
            "  tally count -- xz -6 -k big.tar           totals, images and the busiest functions\n"
            "  tally count --by line -- ./a.out          by source line (build with -g)\n"
            "  tally count --by process -- make -j2      children are counted too\n"
            "  tally count -q --json out.json -- ./a.out every row, for scripts\n"
            "  tally count -o old.tally -- ./a.out       save a profile for report, annotate and diff\n"
            "\n"
            "The report goes to stderr. tally exits as the program did (128+N after signal N), or with 125 if tally\n"
            "itself failed, 126 if the program cannot be run, and 127 if it is not found.\n",
    .runs_program = true,
    .run = run_count,
};
