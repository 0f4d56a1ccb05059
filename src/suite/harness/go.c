/* Go's testing.B. Every call of a benchmark function is a round. Each function is first called for one iteration, which
 * warms it up and finds its sub-benchmarks, and if it has none, once more for all the iterations. Then those two are
 * repeated, and the last counts: by then Go's heap has grown, and recycles memory whatever else the program holds. */
#include "base/text.h"
#include "suite/harness.h"
#include "suite/runner.h"
#include "suite/timed.h"

#include <inttypes.h>
#include <string.h>

static const struct edge edges[] = {
    {").runN", "testing.(\\*B).runN", EDGE_ROUND | EDGE_OPEN},
    {").StartTimer", "testing.(\\*B).StartTimer", EDGE_RESEED, EDGE_START},
    {").StopTimer", "testing.(\\*B).StopTimer", EDGE_STOP},
    {").ResetTimer", "testing.(\\*B).ResetTimer", 0, EDGE_RESET},
    {"runtime.profilealloc", "runtime.profilealloc", EDGE_SKIP}, /* takes the stack of an allocation at random */
    GO_MONITOR_EDGE,
};

/* Of a benchmark that has no sub-benchmarks. */
static uint32_t rounds_of(uint64_t iterations, bool is_probe) {
    return is_probe ? 1 : iterations > 1 ? 4 : 2;
}

/* The value of the last such option, in either form; or NULL. */
static const char *option_value(const char *const *words, const char *name) {
    const char *value = NULL;
    for (size_t length = strlen(name); *words != NULL; words++) {
        const char *word = *words + strspn(*words, "-");
        if (word != *words && strncmp(word, name, length) == 0 && strchr("=", word[length]) != NULL) {
            value = word[length] == '=' ? word + length + 1 : words[1];
        }
    }
    return value;
}

/* ---- Through `go test` ---- */

static bool is_go_test(const char *const *words) {
    return strcmp(text_file_name(words[0]), "go") == 0 && words[1] != NULL && strcmp(words[1], "test") == 0;
}

static int compare_folders(const void *a, const void *b) {
    return strcmp(((const struct target *)a)->folder, ((const struct target *)b)->folder);
}

/* A package's benchmarks go by its folder, from that of the command. */
static void name_package(struct arena *arena, const struct target *parent, struct target *target) {
    size_t length = strlen(parent->folder);
    bool is_inside = strncmp(target->folder, parent->folder, length) == 0 && target->folder[length] == '/';
    if (strcmp(target->folder, parent->folder) != 0) {
        const char *path = is_inside ? target->folder + length + 1 : text_file_name(target->folder);
        target->label = target->prefix =
            parent->prefix != NULL ? arena_format(arena, "%s/%s", parent->prefix, path) : path;
    }
}

/* It strips programs that it only means to run. The user's flags for the linker would replace those that prevent it. */
static const char *const *words_for_building(struct arena *arena, const char *const *given, const char *script) {
    static const char keep_names[] = "-s=false -w=false";
    const char **words = NULL;
    const char *flags = option_value(given, "ldflags");
    words_append(&words, (const char *[]){given[0], "test", "-count=1", "-vet=off",
                                          arena_format(arena, "-exec=sh \"%s\"", script),
                                          arena_format(arena, "-ldflags=%s", keep_names), NULL});
    for (given += 2; *given != NULL; given++) {
        bool has_flags = flags != NULL && flags >= *given && flags <= *given + strlen(*given);
        arrput(words, has_flags ? arena_format(arena, "%s %s", *given, keep_names) : *given);
    }
    return words_keep(arena, words);
}

static bool build(const struct target *target, struct targets *targets, struct error *error) {
    if (!is_go_test(target->words)) {
        return true;
    }
    struct target *found = NULL;
    const char *script = runner_create(targets, true, error);
    bool ok = script != NULL &&
              runner_collect(targets, script, target, words_for_building(&targets->arena, target->words, script), NULL,
                             &found, error) &&
              (found != NULL || fail(error, "it found no package with tests"));
    arrsort(found, compare_folders);
    for (size_t i = 0; i < arrlenu(found); i++) {
        name_package(&targets->arena, target, &found[i]);
        arrput(targets->list, found[i]);
    }
    arrfree(found);
    return ok;
}

/* ---- Patterns: alternatives between bars, each with an expression for every part of a name between slashes ---- */

/* The length up to the first of those characters that stands outside all brackets. */
static size_t span_outside(const char *pattern, const char *ends) {
    size_t length = 0;
    for (int sets = 0, groups = 0; pattern[length] != '\0'; length++) {
        char next = pattern[length];
        if (sets == 0 && groups == 0 && strchr(ends, next) != NULL) {
            break;
        }
        length += next == '\\' && pattern[length + 1] != '\0';
        sets += (next == '[') - (next == ']' && sets > 0);
        groups += sets == 0 ? (next == '(') - (next == ')') : 0;
    }
    return length;
}

static const char *pattern_for(struct trial *trial, const char *name) {
    const char *pattern = NULL;
    for (char *rest = arena_text(&trial->arena, trial_escape(trial, name, "\\.+*?()|[]{}^$")); rest != NULL;) {
        pattern =
            arena_format(&trial->arena, "%s%s^%s$", pattern ? pattern : "", pattern ? "/" : "", strsep(&rest, "/"));
    }
    return pattern;
}

/* ---- Benchmarks. A selector is "NAME PATTERN", since no name has a space. ---- */

static void add_function(struct trial *trial, const char *name, const char *pattern) {
    for (struct item *item = trial->items; item != NULL && item < arrend(trial->items); item++) {
        if (strcmp(item->name, name) == 0) {
            item->selector = arena_format(&trial->arena, "%s|%s", item->selector, pattern);
            return;
        }
    }
    trial_add_item(trial, name, arena_format(&trial->arena, "%s %s", name, pattern))->may_split = true;
}

static bool list(struct trial *trial, struct error *error) {
    const char *pattern = option_value(trial->target->words, "test.bench");
    for (pattern = pattern != NULL && *pattern != '\0' ? pattern : "."; *pattern != '\0'; pattern += *pattern == '|') {
        int first = (int)span_outside(pattern, "/|"), all = (int)span_outside(pattern, "|");
        const char *option = arena_format(&trial->arena, "-test.list=(%.*s)", first, pattern);
        if (!trial_ask(trial, (const char *[]){option, NULL}, error)) {
            return false;
        }
        char *rest = trial->output;
        for (char *name; (name = trial_next_line(&rest)) != NULL;) {
            if (strncmp(name, "Benchmark", strlen("Benchmark")) == 0 && strchr(name, ' ') == NULL) {
                add_function(trial, name, arena_format(&trial->arena, "^%s$%.*s", name, all - first, pattern + first));
            }
        }
        pattern += all;
    }
    return true;
}

/* A call of a benchmark function, as -test.v shows it: its name on a line, and later a line with its result. */
struct call {
    const char *name;
    bool has_result;
};

static struct call *calls_in(struct trial *trial, const char *function) {
    struct call *calls = NULL;
    size_t length = strlen(function);
    char *rest = arena_text(&trial->arena, trial->output);
    for (char *line; (line = trial_next_line(&rest)) != NULL;) {
        if (strncmp(line, function, length) == 0 && strchr("/", line[length]) != NULL && strpbrk(line, " \t") == NULL) {
            arrput(calls, (struct call){line});
        } else if (calls != NULL && strstr(line, arrlast(calls).name) != NULL && strchr(line, '\t') != NULL) {
            arrlast(calls).has_result = true;
        }
    }
    return calls;
}

static bool lies_under(const char *name, const char *parent) {
    return strncmp(name, parent, strlen(parent)) == 0 && name[strlen(parent)] == '/';
}

static void list_parts(struct trial *trial, const struct call *calls) {
    for (size_t i = 1; i < arrlenu(calls); i++) {
        if (calls[i].has_result || i + 1 == arrlenu(calls) || !lies_under(calls[i + 1].name, calls[i].name)) {
            trial_add_item(trial, calls[i].name,
                           arena_format(&trial->arena, "%s %s", calls[i].name, pattern_for(trial, calls[i].name)));
        }
    }
}

/* `memory` is the benchmark's last round, as far as that is known. */
static void plan(struct trial *trial, struct attempt *attempt) {
    bool has_probed = trial->wanted_iterations == 0 && !attempt->is_probe;
    uint64_t iterations = attempt->iterations + (has_probed && attempt->iterations == 1);
    uint32_t added = has_probed && attempt->number == 1 ? rounds_of(iterations, false) - rounds_of(1, true) : 0;
    uint32_t round = attempt->number != 0 ? attempt->memory + added : UINT32_MAX;
    attempt->stopwatch.plan =
        (struct counts_stopwatch_plan){iterations, round, round, attempt->seen.resets, .is_for_go = true};
    trial->ignores_status = true;
    ATTEMPT_ADD_EDGES(attempt, edges);
    ATTEMPT_ADD_ARGUMENTS(attempt, arena_format(&trial->arena, "-test.bench=%s", strchr(trial->selector, ' ') + 1),
                          arena_format(&trial->arena, "-test.benchtime=%" PRIu64 "x", iterations), "-test.run=^$",
                          "-test.v", attempt->is_probe ? "-test.count=1" : "-test.count=2",
                          "-test.cpu=", "-test.timeout=0");
}

static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    const char *selector = trial->selector;
    const char *name = arena_format(&trial->arena, "%.*s", (int)strcspn(selector, " "), selector);
    struct call *calls = calls_in(trial, arena_format(&trial->arena, "%.*s", (int)strcspn(name, "/"), name));
    uint64_t iterations = attempt->stopwatch.plan.iterations;
    /* The pattern of "a" also matches a later "a/b". */
    ptrdiff_t own = arrlen(calls) - 1;
    for (attempt->memory = attempt->seen.rounds; own >= 0 && strcmp(calls[own].name, name) != 0; own--) {
        attempt->memory -= calls[own].has_result ? rounds_of(iterations, attempt->is_probe) : 1;
    }
    bool splits = own == 0 && arrlen(calls) > 1;
    if (splits) {
        list_parts(trial, calls);
    } else if (strstr(trial->output, arena_format(&trial->arena, "--- SKIP: %s\n", name)) != NULL) {
        trial->skipped = "it skipped itself";
    } else if (own >= 0 && calls[own].has_result) {
        trial->iterations = iterations;
    }
    arrfree(calls);
    if (!splits && profile->exit_code != 0) {
        trial_show_output(trial);
        return fail(error, "it exited with status %d", profile->exit_code);
    }
    return trial->iterations == 0 || attempt->seen.rounds != 0 || timed_fail_unseen(error, "testing.(*B).runN");
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude};
    return trial->selector == NULL ? list(trial, error) : timed_run(&timed, trial, profile, error);
}

/* Whether a collection falls inside so short a round is luck. */
static const char *const variables[] = {"GOGC=off", "GOMEMLIMIT=1GiB", NULL};

const struct harness go_harness = {
    "go", "testing.(*B).runN", is_go_test, build, run, variables, .follows_calls = true, .fails_on_output = true};
