#include "cli/engine_options.h"
#include "cli/outputs.h"
#include "cli/rerun.h"
#include "profile/merge.h"

static const struct option_row count_options[] = {
    {"runs", 'r', "N", "run N times; report the median run and the spread", option_positive, 0},
    {0},
};

static struct profile *count_runs(char *const *command, const struct exact_options *options, uint64_t wanted,
                                  const struct selection *selection, struct error *error) {
    struct rerun_input input = rerun_mark_input(wanted > 1);
    struct profile **runs = NULL;
    struct profile *last = NULL;
    while ((last = exact_collect(command, options, error)) != NULL) {
        arrput(runs, last);
        if (arrlenu(runs) == wanted || rerun_was_interrupted(last)) {
            break;
        }
        if (!rerun_rewind_input(&input, last, error)) {
            last = NULL;
            break;
        }
    }
    rerun_free_input(&input);
    struct profile *median = runs != NULL ? profile_from_runs(runs, arrlenu(runs), selection) : NULL;
    arrfree(runs);
    if (last == NULL) {
        profile_free(median);
        return NULL;
    }
    return median;
}

static bool run_count(struct invocation *invocation, struct error *error) {
    struct exact_options options = {0};
    struct outputs outputs = {0};
    uint64_t runs = 1;
    const struct option_group groups[] = {
        {engine_options, &options}, {count_options, &runs}, OUTPUT_OPTIONS(&outputs), {0}};
    struct profile *profile = NULL;
    if (options_parse(invocation, groups, 1, error) && outputs_prepare(&outputs, invocation, error)) {
        options.instructions = outputs_need_instructions(&outputs);
        options.progress = !outputs.quiet;
        profile = count_runs(invocation->arguments, &options, runs, &outputs.selection, error);
    }
    bool ok = outputs_finish(&outputs, invocation, profile, error);
    outputs_free(&outputs);
    engine_options_free(&options);
    return ok;
}

const struct command count_command = {
    .name = "count",
    .summary = "count exactly what a program executes, and where",
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .help = "Examples:\n"
            "  tally count -- xz -6 -k big.tar           totals, images and the busiest functions\n"
            "  tally count --by line -- ./a.out          by source line (build with -g)\n"
            "  tally count --by process -- make -j2      children are counted too\n"
            "  tally count --only-in parse -- ./a.out    one function and all that it calls\n"
            "  tally count -q --json out.json -- ./a.out every row, for scripts\n"
            "  tally count -o old.tally -- ./a.out       save a profile for report, annotate and diff\n"
            "\n"
            "The report goes to stderr. tally exits as the program did (128+N after signal N), or with 125 if tally\n"
            "itself failed, 126 if the program cannot be run, and 127 if it is not found.\n",
    .runs_program = true,
    .run = run_count,
};
