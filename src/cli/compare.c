#include "cli/comparing.h"
#include "cli/engine_options.h"
#include "cli/rounds.h"
#include "cli/stat_options.h"
#include "collect/exact/callers_world.h"
#include "collect/launch.h"
#include "profile/store.h"

#include <sys/stat.h>

struct compare {
    struct comparing comparing;
    struct rounds rounds;
    struct arena arena;
};

#define FIELD(name) offsetof(struct compare, name)

static const struct option_row compare_options[] = {
    {"runs", 'r', "N", "count N runs of each command, not as many as the noise calls for", option_positive,
     FIELD(rounds.wanted)},
    {"once", 0, NULL, "never run a command twice, not even to warm up or to measure noise", option_flag,
     FIELD(rounds.once)},
    {"stat", 0, NULL, "compare time and counters as `tally stat` measures them, over 10 runs", option_flag,
     FIELD(rounds.use_stat)},
    {"input", 0, "FILE", "standard input of each run; by default it is empty", option_text, FIELD(rounds.input)},
    {"show-output", 0, NULL, "send the commands' standard output to stderr, not /dev/null", option_flag,
     FIELD(rounds.show_output)},
    {"output", 'o', "FILE", "save a profile; give it once for each command", option_texts,
     FIELD(comparing.outputs.profile_paths)},
    {0},
};

static bool read_commands(struct compare *compare, const struct invocation *invocation, struct error *error) {
    for (int i = 0; i < invocation->count; i++) {
        arrput(compare->rounds.lines, (struct command_line){.text = invocation->arguments[i]});
        arrput(compare->comparing.labels, invocation->arguments[i]);
    }
    return command_lines_split(compare->rounds.lines, &compare->arena, error);
}

/* All commands get one world. In the portable one, the shell must expand $HOME and the like as the caller's would. */
static bool make_world(struct rounds *rounds, struct error *error) {
    struct repeat_options *repeat = &rounds->engine.repeat;
    for (size_t i = 0; i < arrlenu(rounds->lines); i++) {
        const char **expanded = NULL;
        command_line_list_expanded(&rounds->lines[i], &expanded);
        while (arrlen(expanded) > 0) {
            arrins(repeat->variables, 0, arrpop(expanded)); /* before those of --env, which win */
        }
        arrfree(expanded);
        for (char **word = rounds->lines[i].arguments; *word != NULL; word++) {
            arrput(repeat->commands, *word);
        }
    }
    return rounds->use_stat || !repeat->enabled || repeat->world != WORLD_CALLERS || callers_world_open(repeat, error);
}

static bool check_commands(const struct compare *compare, struct error *error) {
    const struct outputs *outputs = &compare->comparing.outputs;
    if (outputs->profile_paths != NULL && arrlenu(outputs->profile_paths) != arrlenu(compare->rounds.lines)) {
        return fail(error, "give -o once for each of the %zu commands", arrlenu(compare->rounds.lines));
    }
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(compare->rounds.lines); i++) {
        struct program program;
        if (!program_find(&program, compare->rounds.lines[i].arguments, error)) {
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
    if (compare->rounds.input == NULL) {
        return true;
    }
    if (stat(compare->rounds.input, &status) != 0) {
        return fail(error, "cannot read %s: %m", compare->rounds.input);
    }
    if (S_ISFIFO(status.st_mode) || S_ISDIR(status.st_mode)) {
        return fail(error, "--input: %s is a %s; give a file, which every run can read from its start",
                    compare->rounds.input, S_ISDIR(status.st_mode) ? "directory" : "pipe");
    }
    return outputs_spare(&compare->comparing.outputs, compare->rounds.input, error);
}

static bool settle_options(struct compare *compare, const struct invocation *invocation, struct error *error) {
    const struct outputs *outputs = &compare->comparing.outputs;
    if (compare->rounds.stat.events != NULL && !compare->rounds.use_stat) {
        return fail(error, "-e chooses the events of --stat; to show other exact events, use --columns");
    }
    if (compare->rounds.use_stat && invocation->watched_given != NULL) {
        return fail(error, "--%s is for exact counts, and --stat runs the commands bare; drop one of them",
                    invocation->watched_given);
    }
    if (compare->rounds.use_stat && (outputs->report.view != NULL || selection_filters(&outputs->selection))) {
        return fail(error, "--stat measures whole runs, so it has no views or filters");
    }
    if (compare->rounds.once && compare->rounds.wanted > 1) {
        return fail(error, "--once and --runs contradict each other; drop one of them");
    }
    compare->rounds.ignore_failure = compare->comparing.ignore_failure;
    compare->rounds.selection = &outputs->selection;
    compare->rounds.thresholds = compare->comparing.thresholds;
    /* A failed gate and the causes of cycles name the user's lines. */
    compare->rounds.engine.instructions = outputs_need_instructions(outputs) || compare->comparing.thresholds != NULL ||
                                          compare->rounds.engine.caches.cycles;
    compare->rounds.engine.own_lines_only =
        !outputs_need_instructions(outputs) && outputs->selection.own_source.own == NULL;
    compare->comparing.count_calls = rounds_count_calls;
    compare->comparing.state = &compare->rounds;
    compare->rounds.engine.progress = !outputs->quiet;
    return true;
}

static bool run_and_save(struct compare *compare, struct error *error) {
    struct comparing *comparing = &compare->comparing;
    const char **paths = comparing->outputs.profile_paths;
    bool ok = make_world(&compare->rounds, error) &&
              rounds_run(&compare->rounds, &comparing->profiles, &comparing->doubt, error);
    for (size_t i = 0; ok && i < arrlenu(paths); i++) {
        ok = profile_save(comparing->profiles[i], paths[i], error);
    }
    return ok;
}

static void compare_free(struct compare *compare) {
    for (size_t i = 0; i < arrlenu(compare->rounds.lines); i++) {
        arrfree(compare->rounds.lines[i].arguments);
    }
    arrfree(compare->rounds.engine.repeat.commands);
    arrfree(compare->rounds.lines);
    arrfree(compare->rounds.stat.events);
    engine_options_free(&compare->rounds.engine);
    comparing_free(&compare->comparing);
    arena_free(&compare->arena);
}

static bool run_compare(struct invocation *invocation, struct error *error) {
    struct compare compare = {.comparing.as_list = true,
                              .rounds.engine.repeat = {.enabled = true, .world = WORLD_CALLERS}};
    const struct option_group groups[] = {{compare_options, &compare},
                                          {stat_options, &compare.rounds.stat},
                                          {engine_options, &compare.rounds.engine},
                                          COMPARING_OPTIONS(&compare.comparing),
                                          {0}};
    invocation->watched = engine_options;
    bool ok = options_parse(invocation, groups, 2, error) && comparing_prepare(&compare.comparing, invocation, error) &&
              settle_options(&compare, invocation, error) && read_commands(&compare, invocation, error) &&
              check_commands(&compare, error) && check_input(&compare, error) && run_and_save(&compare, error) &&
              comparing_finish(&compare.comparing, invocation, error);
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
        "all run under `sh -c`, which is counted too. They get your environment and the real date, and share one\n"
        "simulated clock and one private random stream; --repeatable gives a world that is the same on any machine.\n"
        "A command runs again if it needs a warm-up, if its counts can vary, or if it watches the clock.\n"
        "Exits with 0, with 1 if a limit is exceeded, and with 2 on any error, such as a command that fails.\n",
    .run = run_compare,
};
