#include "cli/event_list.h"
#include "cli/outputs.h"
#include "cli/rerun.h"
#include "cli/stat_options.h"

const struct option_row stat_options[] = {
    {"events", 'e', "EVENT,...", "count these; end one in :u, :k or :uk for its modes", option_texts,
     offsetof(struct stat_options, events)},
    {0},
};

struct plan {
    uint64_t runs;
    bool exact, list;
};

static const struct option_row plan_options[] = {
    {"runs", 'r', "N", "run N times, and give means with confidence intervals", option_positive,
     offsetof(struct plan, runs)},
    {"exact", 0, NULL, "add the counts of `tally count`, from one more run", option_flag, offsetof(struct plan, exact)},
    {"list", 0, NULL, "list the events, and which of them work here", option_flag, offsetof(struct plan, list)},
    {0},
};

static bool run_again(struct profile *profile, char *const *command, const struct stat_options *options,
                      const struct plan *plan, const struct rerun_input *input, struct error *error) {
    for (uint64_t done = 1; done < plan->runs && !rerun_was_interrupted(profile); done++) {
        struct profile *run = rerun_rewind_input(input, profile, error) ? stat_collect(command, options, error) : NULL;
        if (run == NULL) {
            return fail_within(error, "run %zu", (size_t)done + 1);
        }
        stat_add_run(profile, run);
    }
    if (!plan->exact || rerun_was_interrupted(profile)) {
        return true;
    }
    return rerun_rewind_input(input, profile, error) && stat_add_exact(profile, command, options->streams, error);
}

static bool measure(struct invocation *invocation, const struct stat_options *options, const struct plan *plan,
                    struct outputs *outputs, struct error *error) {
    if ((invocation->count == 0 && !options_fail_usage(invocation, error)) ||
        !outputs_prepare(outputs, invocation, error)) {
        return false;
    }
    struct rerun_input input = rerun_mark_input(plan->runs > 1 || plan->exact);
    struct profile *profile = stat_collect(invocation->arguments, options, error);
    /* The runs that did finish are still reported. */
    bool all_ran = profile != NULL && run_again(profile, invocation->arguments, options, plan, &input, error);
    rerun_free_input(&input);
    if (profile != NULL && !all_ran) {
        profile_incomplete(profile, "not every run could be made");
    }
    return outputs_finish(outputs, invocation, profile, error) && all_ran;
}

static bool run_stat(struct invocation *invocation, struct error *error) {
    struct stat_options options = {0};
    struct plan plan = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{stat_options, &options},
                                          {plan_options, &plan},
                                          {format_options, &outputs},
                                          {save_options, &outputs},
                                          {page_options, &outputs},
                                          {basic_output_options, &outputs},
                                          {0}};
    bool ok = options_parse(invocation, groups, 0, error) &&
              (plan.list ? event_list_write(&outputs, invocation, error)
                         : measure(invocation, &options, &plan, &outputs, error));
    outputs_free(&outputs);
    arrfree(options.events);
    return ok;
}

const struct command stat_command = {
    .name = "stat",
    .summary = "read the processor's and the kernel's counters for a program",
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .help = "Examples:\n"
            "  tally stat -- make -j8                    time, memory and the usual events, children included\n"
            "  tally stat --runs 10 -- ./a.out           means with 95% confidence intervals\n"
            "  tally stat -e LLC-loads,LLC-load-misses -- ./a.out\n"
            "  tally stat --exact -- ./a.out             instructions and branches even with no PMU\n"
            "\n"
            "The report goes to stderr, and tally exits as the program did. `tally doctor` says why an event is\n"
            "missing, and `tally compare --stat` whether two commands differ.\n",
    .runs_program = true,
    .run = run_stat,
};
