#include "cli/suite_options.h"

#include "base/text.h"
#include "suite/events.h"
#include "suite/harness.h"

#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#define FIELD(name) offsetof(struct suite_options, name)

static bool option_timeout(void *field, const char *text, struct error *error) {
    return plan_parse_timeout(field, text, error);
}

static bool option_iterations(void *field, const char *text, struct error *error) {
    return plan_parse_iterations(field, text, error);
}

static bool option_heap(void *field, const char *text, struct error *error) {
    return plan_parse_heap(field, text, error);
}

static bool option_harness(void *field, const char *text, struct error *error) {
    return harness_find(text, error) != NULL && option_text(field, text, error);
}

static bool option_shard(void *field, const char *text, struct error *error) {
    struct run_options *options = field;
    char *end = NULL;
    options->shard = strtoull(text, &end, 10);
    options->shards = *end == '/' ? strtoull(end + 1, &end, 10) : 0;
    return (text[strspn(text, "0123456789/")] == '\0' && *end == '\0' && options->shard >= 1 &&
            options->shard <= options->shards) ||
           fail(error, "'%s' is not a shard; of three, they are 1/3, 2/3 and 3/3", text);
}

const struct option_row suite_options[] = {
    {"file", 'f', "FILE", "the suite, in place of " PLAN_FILE, option_text, FIELD(file)},
    {"build", 0, "COMMAND", "build with this line for a shell, which runs bare", option_text, FIELD(build)},
    {"filter", 0, "GLOB", "run only these benchmarks; can be repeated", option_texts, FIELD(run.filters)},
    {"shard", 0, "I/N", "run only part I of N; `tally merge` joins the results", option_shard, FIELD(run)},
    {"jobs", 'j', "N", "run N benchmarks at once (one for each core)", option_positive, FIELD(run.jobs)},
    {"runs", 'r', "N", "run each N times (once, or as its noise needs)", option_positive, FIELD(run.runs)},
    {"iterations", 0, "N", "have a harness run N iterations of each", option_iterations,
     FIELD(run.settings.iterations)},
    {"timeout", 0, "TIME", "fail a benchmark that takes longer (10m)", option_timeout, FIELD(run.settings.timeout_ms)},
    {"heap", 0, "KIND", "steady, where malloc always costs the same, or system", option_heap, FIELD(run.settings.heap)},
    {"harness", 0, "NAME", "the command's harness, where it is not recognised", option_harness, FIELD(harness)},
    {0},
};

static bool plan_from_command(struct suite_options *options, char *const *command, struct error *error) {
    size_t count = 0;
    while (command[count] != NULL) {
        count++;
    }
    char *line = text_shell_line((const char *const *)command, count);
    arrput(options->plan.entries,
           ((struct entry){.run = arena_text(&options->plan.arena, line), command, .harness = options->harness}));
    free(line);
    options->folder = ".";
    return options->file == NULL || fail(error, "give either --file or a command, not both");
}

static bool plan_from_file(struct suite_options *options, struct error *error) {
    options->file = options->file != NULL ? options->file : PLAN_FILE;
    options->folder = dirname(arena_text(&options->plan.arena, options->file));
    return (options->harness == NULL || fail(error, "--harness is for a command; in a file, write `harness: NAME`")) &&
           plan_load(&options->plan, options->file, options->file, error);
}

bool suite_options_load(struct suite_options *options, char *const *command, const struct threshold *limits,
                        struct error *error) {
    if (!(*command != NULL ? plan_from_command(options, command, error) : plan_from_file(options, error))) {
        return false;
    }
    options->plan.build = options->build != NULL ? options->build : options->plan.build;
    options->run.engine.repeat.enabled = true;
    return suite_choose_events(&options->run.engine, &options->plan, limits, error);
}

bool suite_options_open_revisions(const struct suite_options *options, struct revisions *revisions,
                                  struct error *error) {
    *revisions = (struct revisions){&options->plan, options->file != NULL ? text_file_name(options->file) : NULL,
                                    options->build};
    return revisions_open(revisions, options->folder, error);
}

void suite_options_free(struct suite_options *options) {
    plan_free(&options->plan);
    arrfree(options->run.filters);
    engine_options_free(&options->run.engine);
}
