#include "collect/sample.h"
#include "cli/live_options.h"
#include "cli/outputs.h"

#include <unistd.h>

struct request {
    struct sample_options options;
    pid_t pid;
};

#define FIELD(name) offsetof(struct request, name)

static const struct option_row sample_options[] = {
    {"events", 'e', "EVENT,...", "sample these; by default cycles, or else the CPU clock", option_texts,
     FIELD(options.events)},
    {"calls", 'g', NULL, "record stacks; no frame pointers are needed", option_flag, FIELD(options.calls)},
    {"pid", 'p', "PID", "sample a running process, until it ends or Ctrl-C", option_pid, FIELD(pid)},
    {"duration", 'd', "SECONDS", "with --pid, stop after this long", option_seconds, FIELD(options.seconds)},
    {"frequency", 'F', "HZ", "samples a second of each running thread; 999 by default", option_positive,
     FIELD(options.frequency)},
    {"period", 'c', "N", "instead, a sample for every N events (or ns of a clock)", option_positive,
     FIELD(options.period)},
    {"stack-size", 0, "KIB", "how much of each stack to copy; 32 by default, at most 63", option_positive,
     FIELD(options.stack_kib)},
    {"timer", 0, NULL, "use a timer and ptrace, as where perf_event is denied", option_flag, FIELD(options.timer)},
    {0},
};

static bool check_request(const struct request *request, const struct invocation *invocation, struct error *error) {
    const struct sample_options *options = &request->options;
    const struct {
        bool is_wrong;
        const char *message;
    } rules[] = {
        {request->pid != 0 && invocation->count > 0, "give either --pid or a program, not both"},
        {request->pid == 0 && options->seconds > 0,
         "--duration needs --pid; to limit a program, put `timeout N` first"},
        {options->frequency != 0 && options->period != 0, "give either --frequency or --period, not both"},
        {options->frequency > SAMPLE_MAX_FREQUENCY, "--frequency can be at most 100000"},
        {options->period > INT64_MAX, "--period is too large"},
        {options->stack_kib > SAMPLE_MAX_STACK_KIB, "--stack-size is in KiB, and the kernel copies at most 63"},
        {options->stack_kib != 0 && !options->calls, "--stack-size needs --calls"},
        {options->timer && options->events != NULL, "--timer samples time alone; drop it, or --events"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].is_wrong) {
            return fail(error, "%s", rules[i].message);
        }
    }
    return request->pid != 0 || invocation->count > 0 || options_fail_usage(invocation, error);
}

static struct profile *collect(struct request *request, char *const *command, struct outputs *outputs,
                               struct error *error) {
    request->options.instructions = outputs_need_instructions(outputs);
    if (request->pid != 0 && request->options.seconds == 0 && !outputs->quiet && isatty(STDERR_FILENO)) {
        print_message("sampling; press Ctrl-C to stop");
    }
    struct profile *profile = request->pid != 0 ? sample_process(request->pid, &request->options, error)
                                                : sample_program(command, &request->options, error);
    /* A run too short for any sample is no error: there is nothing to view or select, and the summary says so. */
    if (profile != NULL && profile->functions == NULL) {
        outputs->report.view = NULL;
        selection_free(&outputs->selection);
    }
    return profile;
}

static bool run_sample(struct invocation *invocation, struct error *error) {
    struct request request = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{sample_options, &request}, OUTPUT_OPTIONS(&outputs), {0}};
    bool ok = options_parse(invocation, groups, 0, error) && check_request(&request, invocation, error) &&
              outputs_prepare(&outputs, invocation, error) &&
              outputs_finish(&outputs, invocation, collect(&request, invocation->arguments, &outputs, error), error);
    outputs_free(&outputs);
    arrfree(request.options.events);
    return ok;
}

const struct command sample_command = {
    .name = "sample",
    .summary = "find where time and events go, by sampling",
    .operands = "[--] PROGRAM [ARGUMENT...] | --pid PID",
    .help = "Examples:\n"
            "  tally sample -- ./a.out                   by image and function\n"
            "  tally sample -e cycles,cache-misses -- ./a.out\n"
            "  tally sample --calls -o run.tally -- ./a.out\n"
            "  tally sample -p $(pidof -s app) -d 10     a running process, for ten seconds\n"
            "  tally sample --group 'GC=GC_*,libgc*' -- ecl --shell big.lisp\n"
            "\n"
            "The report goes to stderr, and tally exits as the program did. With --pid it goes to stdout.\n",
    .runs_program = true,
    .run = run_sample,
};
