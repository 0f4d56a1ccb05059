#include "cli/comparing.h"
#include "cli/engine_options.h"
#include "cli/stat_options.h"
#include "collect/launch.h"
#include "profile/merge.h"
#include "profile/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wordexp.h>

enum { USUAL_STAT_RUNS = 10 };

struct candidate {
    char *line;
    char **arguments; /* stb_ds arrays; this one ends in NULL */
    struct profile **runs;
};

struct compare {
    struct comparing comparing;
    struct exact_options engine;
    bool use_stat;
    struct stat_options stat;
    uint64_t runs;
    const char *input;
    bool show_output;
    struct candidate *candidates; /* stb_ds array */
    struct arena arena;
};

#define FIELD(name) offsetof(struct compare, name)

static const struct option_row compare_options[] = {
    {"runs", 'r', "N", "run the commands in turn N times, and tell change from noise", option_positive, FIELD(runs)},
    {"stat", 0, NULL, "compare time and counters as `tally stat` measures them, over 10 runs", option_flag,
     FIELD(use_stat)},
    {"input", 0, "FILE", "standard input of each run; by default it is empty", option_text, FIELD(input)},
    {"show-output", 0, NULL, "send the commands' standard output to stderr, not /dev/null", option_flag,
     FIELD(show_output)},
    {"output", 'o', "FILE", "save a profile; give it once for each command", option_texts,
     FIELD(comparing.outputs.profile_paths)},
    {0},
};

/* False if it takes a shell: for a pipe, a redirection, a substitution or a variable set in front. */
static bool split_words(struct compare *compare, struct candidate *candidate) {
    wordexp_t words;
    if (wordexp(candidate->line, &words, WRDE_NOCMD) != 0) {
        return false;
    }
    for (size_t i = 0; i <= words.we_wordc; i++) {
        arrput(candidate->arguments, arena_text(&compare->arena, words.we_wordv[i]));
    }
    wordfree(&words);
    const char *program = candidate->arguments[0];
    return program == NULL || program[strcspn(program, "=/")] != '=';
}

/* If one command needs a shell, all get one, so that it is not what they differ in. */
static bool read_commands(struct compare *compare, const struct invocation *invocation, struct error *error) {
    bool needs_shell = false;
    for (int i = 0; i < invocation->count; i++) {
        arrput(compare->candidates, (struct candidate){.line = invocation->arguments[i]});
        struct candidate *candidate = &arrlast(compare->candidates);
        needs_shell |= !split_words(compare, candidate);
        if (candidate->arguments != NULL && candidate->arguments[0] == NULL) {
            return fail(error, "the command '%s' is empty", candidate->line);
        }
    }
    for (size_t i = 0; needs_shell && i < arrlenu(compare->candidates); i++) {
        struct candidate *candidate = &compare->candidates[i];
        char *words[] = {"/bin/sh", "-c", candidate->line, NULL};
        arrsetlen(candidate->arguments, COUNT_OF(words));
        memcpy(candidate->arguments, words, sizeof words);
    }
    return true;
}

static bool check_commands(const struct compare *compare, struct error *error) {
    const struct outputs *outputs = &compare->comparing.outputs;
    if (outputs->profile_paths != NULL && arrlenu(outputs->profile_paths) != arrlenu(compare->candidates)) {
        return fail(error, "give -o once for each of the %zu commands", arrlenu(compare->candidates));
    }
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(compare->candidates); i++) {
        struct program program;
        if (!program_find(&program, compare->candidates[i].arguments, error)) {
            return false;
        }
        ok = outputs_spare(outputs, program.path, error);
        program_free(&program);
    }
    return ok;
}

/* The first run would empty a pipe, and the others would seem cheaper for it. */
static bool check_input(const struct compare *compare, struct error *error) {
    struct stat status;
    if (compare->input == NULL) {
        return true;
    }
    if (stat(compare->input, &status) != 0) {
        return fail(error, "cannot read %s: %m", compare->input);
    }
    if (S_ISFIFO(status.st_mode) || S_ISDIR(status.st_mode)) {
        return fail(error, "--input: %s is a %s; give a file, which every run can read from its start", compare->input,
                    S_ISDIR(status.st_mode) ? "directory" : "pipe");
    }
    return outputs_spare(&compare->comparing.outputs, compare->input, error);
}

static bool settle_options(struct compare *compare, const struct invocation *invocation, struct error *error) {
    const struct outputs *outputs = &compare->comparing.outputs;
    if (compare->stat.events != NULL && !compare->use_stat) {
        return fail(error, "-e chooses the events of --stat; to show other exact events, use --columns");
    }
    if (compare->use_stat && invocation->watched_given != NULL) {
        return fail(error, "--%s is for exact counts, and --stat runs the commands bare; drop one of them",
                    invocation->watched_given);
    }
    if (compare->use_stat && (outputs->report.view != NULL || selection_filters(&outputs->selection))) {
        return fail(error, "--stat measures whole runs, so it has no views or filters");
    }
    compare->runs = compare->runs != 0 ? compare->runs : compare->use_stat ? USUAL_STAT_RUNS : 1;
    compare->engine.instructions = outputs_need_instructions(outputs);
    compare->engine.progress = !outputs->quiet;
    return true;
}

static struct profile *run_once(struct compare *compare, const struct candidate *candidate, struct error *error) {
    const char *input = compare->input != NULL ? compare->input : "/dev/null";
    int streams[3] = {open(input, O_RDONLY | O_CLOEXEC)};
    if (streams[STDIN_FILENO] < 0) {
        fail(error, "cannot read %s: %m", input);
        return NULL;
    }
    streams[STDOUT_FILENO] =
        compare->show_output ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : open("/dev/null", O_WRONLY | O_CLOEXEC);
    memcpy(compare->engine.streams, streams, sizeof streams);
    memcpy(compare->stat.streams, streams, sizeof streams);
    struct profile *profile = compare->use_stat ? stat_collect(candidate->arguments, &compare->stat, error)
                                                : exact_collect(candidate->arguments, &compare->engine, error);
    close(streams[STDIN_FILENO]);
    close(streams[STDOUT_FILENO]);
    return profile;
}

/* In turn, so that whatever drifts on the machine falls on all alike. A failure ends it at once. */
static bool run_all(struct compare *compare, struct error *error) {
    for (uint64_t run = 0; run < compare->runs; run++) {
        for (size_t i = 0; i < arrlenu(compare->candidates); i++) {
            struct candidate *candidate = &compare->candidates[i];
            struct profile *profile = run_once(compare, candidate, error);
            if (profile != NULL) {
                arrput(candidate->runs, profile);
            }
            if (profile == NULL || !gate_check_run(profile, compare->comparing.ignore_failure, error)) {
                return fail_within(error, "%s", candidate->line);
            }
        }
    }
    return true;
}

/* Measurements are averaged. Exact counts are not, so that the functions still sum to the totals. */
static struct profile *combine_runs(const struct compare *compare, struct profile **runs) {
    if (!compare->use_stat) {
        return profile_from_runs(runs, arrlenu(runs), &compare->comparing.outputs.selection);
    }
    for (size_t i = 1; i < arrlenu(runs); i++) {
        stat_add_run(runs[0], runs[i]);
    }
    return runs[0];
}

static bool keep_results(struct compare *compare, struct error *error) {
    const char **paths = compare->comparing.outputs.profile_paths;
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(compare->candidates); i++) {
        struct candidate *candidate = &compare->candidates[i];
        struct profile *profile = combine_runs(compare, candidate->runs);
        arrfree(candidate->runs);
        arrput(compare->comparing.profiles, profile);
        arrput(compare->comparing.labels, candidate->line);
        ok = paths == NULL || profile_save(profile, paths[i], error);
    }
    return ok;
}

static void compare_free(struct compare *compare) {
    for (size_t i = 0; i < arrlenu(compare->candidates); i++) {
        struct candidate *candidate = &compare->candidates[i];
        while (arrlen(candidate->runs) > 0) {
            profile_free(arrpop(candidate->runs));
        }
        arrfree(candidate->runs);
        arrfree(candidate->arguments);
    }
    arrfree(compare->candidates);
    arrfree(compare->stat.events);
    engine_options_free(&compare->engine);
    comparing_free(&compare->comparing);
    arena_free(&compare->arena);
}

static bool run_compare(struct invocation *invocation, struct error *error) {
    struct compare compare = {.comparing.as_list = true, .engine.repeat.enabled = true};
    const struct option_group groups[] = {{compare_options, &compare},
                                          {stat_options, &compare.stat},
                                          {engine_options, &compare.engine},
                                          COMPARING_OPTIONS(&compare.comparing),
                                          {0}};
    invocation->watched = engine_options;
    bool ok = options_parse(invocation, groups, 2, error) && comparing_prepare(&compare.comparing, invocation, error) &&
              settle_options(&compare, invocation, error) && read_commands(&compare, invocation, error) &&
              check_commands(&compare, error) && check_input(&compare, error) && run_all(&compare, error) &&
              keep_results(&compare, error) && comparing_finish(&compare.comparing, invocation, error);
    compare_free(&compare);
    error->status = STATUS_ERROR; /* also for a program that is not found */
    return ok;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "run commands, and show which does less work, and where",
    .operands = "'COMMAND' 'COMMAND'...",
    .help =
        "Examples:\n"
        "  tally compare './old data' './new data'\n"
        "  tally compare 'lli O0.bc' 'lli O2.bc' --only-image '[jit]'\n"
        "  tally compare --runs 5 --fail-above 1% 'base/app' 'head/app'\n"
        "  tally compare --stat -e cycles,task-clock './old' './new'\n"
        "\n"
        "Each command is compared with the first. They are split into words as a shell would; if any needs a shell,\n"
        "all run under `sh -c`, which is counted too. Exits with 0, with 1 if a limit is exceeded, and with 2 on any\n"
        "error, such as a command that fails.\n",
    .run = run_compare,
};
