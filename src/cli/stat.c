#include "cli/outputs.h"
#include "cli/stat_options.h"
#include "collect/event_names.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool parse_table_format(void *field, const char *text, struct error *error) {
    return (((struct outputs *)field)->report.format = report_find_format(text, error)) != NULL;
}

/* Of the options of views, the one that applies to totals. */
static const struct option_row format_options[] = {
    {"format", 0, "FORMAT", "text, markdown, csv or json", parse_table_format, 0},
    {0},
};

static void add_native_event(void *table, const char *name, const char *description) {
    table_text(table, name);
    table_text(table, description);
}

static void add_known_event(struct table *table, const char *name) {
    tally_counters *counters = tally_counters_open(name, NULL);
    if (counters != NULL) {
        static const tally_reading zero;
        tally_count count = tally_counters_subtract(counters, 0, &zero, &zero);
        table_text(table, name);
        count.why == NULL ? table_text(table, tally_source_name(count.source))
                          : table_format(table, "no: %.*s", (int)strcspn(count.why, ";"), count.why);
    }
    tally_counters_close(counters);
}

static bool list_events(struct outputs *outputs, struct error *error) {
    struct document document = {0};
    struct table *known = document_table(&document), *native = document_table(&document);
    table_column(known, "event", COLUMN_TEXT);
    table_column(known, "counted here", COLUMN_NAME);
    for (size_t i = 0; tally_event_name(i) != NULL; i++) {
        add_known_event(known, tally_event_name(i));
    }
    table_column(native, "this processor's own event", COLUMN_TEXT);
    table_column(native, "meaning", COLUMN_NAME);
    if (!native_events_visit(add_native_event, native, error)) {
        document_add(&document, BLOCK_NOTE, "%s", error->message);
    }
    outputs->stream = stdout;
    bool ok = outputs_write_document(outputs, &document, error);
    document_free(&document);
    return ok;
}

/* Every run should read the same input. A file can be wound back; a pipe cannot. */
static void rewind_input(struct profile *profile, off_t start) {
    struct stat input;
    if (start >= 0) {
        lseek(STDIN_FILENO, start, SEEK_SET);
    } else if (fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode)) {
        profile_remark(profile, REMARK_WARNING,
                       "stdin is a pipe, which the first run may have emptied; redirect a file");
    }
}

/* By a signal, or as programs do that catch Ctrl-C. */
static bool was_interrupted(const struct profile *profile) {
    return profile->exit_signal != 0 || profile->exit_code == 128 + SIGINT;
}

static bool run_again(struct profile *profile, char *const *command, const struct stat_options *options,
                      const struct plan *plan, off_t input_start, struct error *error) {
    for (uint64_t done = 1; done < plan->runs && !was_interrupted(profile); done++) {
        rewind_input(profile, input_start);
        struct profile *run = stat_collect(command, options, error);
        if (run == NULL) {
            return fail_within(error, "run %zu", (size_t)done + 1);
        }
        stat_add_run(profile, run);
    }
    if (!plan->exact || was_interrupted(profile)) {
        return true;
    }
    rewind_input(profile, input_start);
    return stat_add_exact(profile, command, options->streams, error);
}

static bool run_stat(struct invocation *invocation, struct error *error) {
    static struct stat_options options;
    struct plan plan = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{stat_options, &options},
                                          {plan_options, &plan},
                                          {format_options, &outputs},
                                          {save_options, &outputs},
                                          {page_options, &outputs},
                                          {basic_output_options, &outputs},
                                          {0}};
    if (!options_parse(invocation, groups, 0, error) || !outputs_prepare(&outputs, invocation, error)) {
        return false;
    }
    if (plan.list || invocation->count == 0) {
        return plan.list ? list_events(&outputs, error) : options_fail_usage(invocation, error);
    }
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    struct profile *profile = stat_collect(invocation->arguments, &options, error);
    if (profile == NULL) {
        return false;
    }
    /* The runs that did finish are still reported. */
    struct error cause;
    bool all_ran = run_again(profile, invocation->arguments, &options, &plan, input_start, &cause);
    if (!all_ran) {
        profile_incomplete(profile, "not every run could be made");
        *error = cause;
    }
    return outputs_finish(&outputs, invocation, profile, error) && all_ran;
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
