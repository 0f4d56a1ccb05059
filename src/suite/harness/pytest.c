/* pytest-benchmark. The plugin beside this file takes the place of its calibration, and marks the edges by calls of
 * a function of libc that nothing else uses: the first opens the timer, and later ones start and stop it. */
#include "base/text.h"
#include "suite/harness.h"
#include "suite/timed.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

extern const char asset_tally_benchmark_py[];

static const struct edge edges[] = {
    {"ctermid", "ctermid", EDGE_OPEN | EDGE_END | EDGE_STOP, EDGE_START_IF_EVEN},
    {"getloadavg", "getloadavg", EDGE_RENEW_HEAP},
};

/* As in `pytest`, `python -m pytest` or `uv run pytest`. */
static bool is_pytest(const char *const *words) {
    for (const char *before = "run"; *words != NULL; before = *words++) {
        const char *name = text_file_name(*words);
        if ((strcmp(before, "run") == 0 || strcmp(before, "-m") == 0) &&
            (strcmp(name, "pytest") == 0 || strcmp(name, "pytest-3") == 0 || strcmp(name, "py.test") == 0)) {
            return true;
        }
    }
    return false;
}

/* By that name, the plugin's lines do not pass for the user's own. */
static const char *plugin_folder(struct arena *arena, const struct scratch *scratch) {
    return arena_format(arena, "%s/site-packages", scratch->folder);
}

/* It adds no target, and is only the time to write the plugin, which all trials share. */
static bool write_plugin(const struct target *target, struct targets *targets, struct error *error) {
    (void)target;
    const char *folder = plugin_folder(&targets->arena, targets->scratch);
    const char *path = arena_format(&targets->arena, "%s/tally_benchmark.py", folder);
    mkdir(folder, 0700);
    FILE *file = fopen(path, "we");
    bool is_written = file != NULL && fputs(asset_tally_benchmark_py, file) >= 0;
    return (file != NULL && fclose(file) == 0 && is_written) || fail(error, "cannot write %s: %m", path);
}

static void load_plugin(struct trial *trial) {
    const char *path = trial_variable(trial, "PYTHONPATH");
    bool has_path = path != NULL && *path != '\0';
    arrput(trial->options.repeat.variables,
           arena_format(&trial->arena, "PYTHONPATH=%s%s%s", has_path ? path : "", has_path ? ":" : "",
                        plugin_folder(&trial->arena, trial->scratch)));
    const struct relocation *trees = trial->relocation;
    if (trees->copy != NULL) {
        trial_set_variable(trial, arena_format(&trial->arena, "TALLY_TREES=%s\n%s", trees->original, trees->copy));
    }
    if (trial->has_steady_heap) {
        trial_set_variable(trial, "PYTHONMALLOC=malloc");
    }
}

/* So that a regression is explained by lines of Python, and not only by functions of the interpreter. */
static void follow_python(struct counts_script_settings *script) {
    script->is_unasked |= !script->is_on;
    script->is_on = true;
}

/* The plugin writes two lines for each benchmark: its name and its file. A selector is those two. */
static bool list(struct trial *trial, struct error *error) {
    const char *path = trial_make_file(trial, error);
    const char *option = arena_format(&trial->arena, "--tally-report=%s", path != NULL ? path : "");
    if (path == NULL ||
        !trial_ask(trial, (const char *[]){"-p", "tally_benchmark", "--collect-only", "-q", option, NULL}, error)) {
        return false;
    }
    char *rest = trial_take_file(trial, path);
    for (char *name, *file; (name = trial_next_line(&rest)) != NULL && (file = trial_next_line(&rest)) != NULL;) {
        trial_add_item(trial, name, arena_format(&trial->arena, "%s\n%s", name, file));
    }
    return true;
}

/* The plugin chooses the iterations by the simulated clock. */
static void plan(struct trial *trial, struct attempt *attempt) {
    if (attempt->number == 0) {
        arrput(trial->options.repeat.variables, arena_format(&trial->arena, "TALLY_BENCHMARK=%s", trial->selector));
    }
    ATTEMPT_ADD_EDGES(attempt, edges);
    ATTEMPT_ADD_ARGUMENTS(attempt, "-p", "tally_benchmark", "-q", "--tb=short", "--color=no",
                          arena_format(&trial->arena, "--tally-iterations=%" PRIu64, attempt->iterations));
}

/* It writes "skipped REASON", or the numbers of iterations and of marks. */
static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    (void)profile;
    if (strncmp(trial->report, "skipped ", strlen("skipped ")) == 0) {
        trial->skipped = trial->report + strlen("skipped ");
        return true;
    }
    char *marks = NULL;
    trial->iterations = strtoull(trial->report, &marks, 10);
    return (trial->iterations != 0 || fail(error, "it never called its `benchmark` fixture")) &&
           (strtoull(marks, NULL, 10) == attempt->seen.ends ||
            fail(error, "tally marks what is timed by calls of ctermid, and cannot follow them in this program"));
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude, "--tally-report", .needs_no_probe = true};
    if (trial->state == NULL) {
        load_plugin(trial);
        follow_python(&trial->options.settings.script);
    }
    return trial->selector == NULL ? list(trial, error) : timed_run(&timed, trial, profile, error);
}

const struct harness pytest_harness = {"pytest-benchmark",     NULL, is_pytest, write_plugin, run, .shares_heap = true,
                                       .fails_on_output = true};
