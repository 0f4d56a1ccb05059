/* Criterion. When it profiles, it runs rounds of 1, 2, 4 and so on iterations until a second has passed. A leap of the
 * clock makes the measured round the last.
 *
 * A Bencher reads the clock once, then starts and ends its measurement for each batch, and reads the clock again. */
#include "base/text.h"
#include "suite/harness.h"
#include "suite/runner.h"
#include "suite/timed.h"

#include <string.h>

enum { LEAP_NS = 1100000000 };

/* How to tell when the measurement runs, from the best way to the worst. The first attempt finds which will do. */
enum way {
    WAY_UNKNOWN,
    WAY_FUNCTIONS, /* WallTime's own, unless they were inlined or the benchmark does its own timing */
    WAY_READINGS,  /* every other reading of the clock, if the benchmark makes none itself */
    WAY_WHOLE,     /* from the first reading to the last */
};

#define WALL_TIME "<criterion::measurement::WallTime as criterion::measurement::Measurement>::"

static const struct edge rounds[] = {
    {"7bencher", "?(<)criterion::bencher::?(Async)Bencher*>::iter?(_batched|_batched_ref|_custom)?(::<*>)",
     EDGE_ROUND | EDGE_OPEN, EDGE_CLOSE},
};
static const struct edge unused_functions[] = {{"WallTime", WALL_TIME "start"}, {"WallTime", WALL_TIME "end"}};
static const struct edge functions[] = {{"WallTime", WALL_TIME "start", 0, EDGE_START},
                                        {"WallTime", WALL_TIME "end", EDGE_STOP}};
static const struct edge readings[] = {{"clock_gettime", "clock_gettime", EDGE_END | EDGE_STOP, EDGE_START_IF_EVEN}};
static const struct edge whole[] = {{"clock_gettime", "clock_gettime", EDGE_END, EDGE_START}};

enum { MET_FUNCTIONS = 1 << 1 | 1 << 2, OWN_READINGS = 4 };

/* ---- Through Cargo ---- */

/* Or 0. */
static size_t place_of_bench(const char *const *words) {
    size_t place = strcmp(text_file_name(words[0]), "cargo") == 0;
    while (place != 0 && words[place] != NULL && strcmp(words[place], "bench") != 0) {
        place++;
    }
    return words[place] != NULL ? place : 0;
}

static bool is_cargo_bench(const char *const *words) {
    return place_of_bench(words) != 0;
}

/* Cargo also runs the library and the programs, under the harness of Rust's tests. */
static void add_program(struct targets *targets, struct target target) {
    const char *file = text_file_name(target.words[0]), *hash = strrchr(file, '-');
    target.label =
        arena_format(&targets->arena, "%s%s%.*s", target.prefix ? target.prefix : "", target.prefix ? "/" : "",
                     (int)(hash != NULL ? (size_t)(hash - file) : strlen(file)), file);
    if (!program_has_symbol(target.words[0], criterion_harness.symbol)) {
        target.problem = "it does not use Criterion, or it was stripped; choose the others with --bench NAME";
    }
    if (target.problem == NULL || !program_has_symbol(target.words[0], "test_main_static")) {
        arrput(targets->list, target);
    }
}

static bool build(const struct target *target, struct targets *targets, struct error *error) {
    static const char *const keeping_names[] = {"CARGO_PROFILE_BENCH_STRIP=none", "CARGO_PROFILE_BENCH_DEBUG=1", NULL};
    size_t place = place_of_bench(target->words), before = arrlenu(targets->list);
    const char *script = place != 0 ? runner_create(targets, false, error) : NULL;
    if (script == NULL) {
        return place == 0;
    }
    const char **words = NULL;
    struct target *found = NULL;
    words_append(&words, target->words);
    arrins(words, place + 1,
           arena_format(&targets->arena, "--config=target.'cfg(all())'.runner=['sh', '''%s''']", script));
    bool ok = runner_collect(targets, script, target, words_keep(&targets->arena, words), keeping_names, &found, error);
    for (size_t i = 0; i < arrlenu(found); i++) {
        add_program(targets, found[i]);
    }
    arrfree(found);
    return ok && (arrlenu(targets->list) > before || fail(error, "it ran no program that uses Criterion"));
}

/* ---- A program ---- */

/* Without that option it only tests the benchmarks, and it must not come twice. */
static const char *bench_option(const struct trial *trial) {
    const char *const *word = trial->words != NULL ? trial->words : trial->target->words;
    while (*word != NULL && strcmp(*word, "--bench") != 0) {
        word++;
    }
    return *word == NULL ? "--bench" : NULL;
}

static bool list(struct trial *trial, struct error *error) {
    if (!trial_ask(trial, (const char *[]){"--list", bench_option(trial), NULL}, error)) {
        return false;
    }
    char *rest = trial->output;
    for (char *line; (line = trial_next_line(&rest)) != NULL;) {
        char *end = strrchr(line, ':');
        if (end != NULL && (strcmp(end, ": bench") == 0 || strcmp(end, ": benchmark") == 0)) {
            *end = '\0';
            trial_add_item(trial, line, line);
        }
    }
    return true;
}

static void plan(struct trial *trial, struct attempt *attempt) {
    enum way way = attempt->memory;
    uint32_t round = way != WAY_UNKNOWN && trial->wanted_iterations == 0 ? 2 : 1;
    while (way != WAY_UNKNOWN && round < 32 && UINT64_C(1) << (round - 1) < attempt->iterations) {
        round++;
    }
    attempt->stopwatch.plan = (struct counts_stopwatch_plan){.first_round = round,
                                                             .last_round = round,
                                                             .ends = way == WAY_WHOLE ? attempt->seen.ends : 0,
                                                             .leap_round = round,
                                                             .leap_ns = LEAP_NS};
    ATTEMPT_ADD_EDGES(attempt, rounds);
    way == WAY_FUNCTIONS ? ATTEMPT_ADD_EDGES(attempt, functions) : ATTEMPT_ADD_EDGES(attempt, unused_functions);
    if (way != WAY_FUNCTIONS) {
        attempt_add_edges(attempt, way == WAY_READINGS ? readings : whole, 1);
    }
    const char **program = arena_allocate(&trial->arena, 2 * sizeof *program);
    *program = trial->target->words[0];
    trial->words = trial->target->is_wrapped ? NULL : program;
    ATTEMPT_ADD_ARGUMENTS(attempt,
                          arena_format(&trial->arena, "^%s$", trial_escape(trial, trial->selector, "\\.+*?()|[]{}^$")),
                          "--profile-time=1", "--noplot", bench_option(trial));
}

static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    (void)profile;
    if (attempt->memory == WAY_UNKNOWN) {
        attempt->memory = (attempt->seen.edges_met & MET_FUNCTIONS) == MET_FUNCTIONS ? WAY_FUNCTIONS
                          : attempt->seen.ends == OWN_READINGS                       ? WAY_READINGS
                                                                                     : WAY_WHOLE;
    }
    if (attempt->seen.rounds == 0) {
        return timed_fail_unseen(error, "criterion::Bencher::iter");
    }
    trial->iterations = UINT64_C(1) << (attempt->stopwatch.plan.last_round - 1);
    if (attempt->seen.rounds < attempt->stopwatch.plan.last_round) { /* its second was over sooner */
        attempt->iterations = trial->wanted_iterations = UINT64_C(1) << (attempt->seen.rounds - 1);
    }
    return true;
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude};
    return trial->selector == NULL ? list(trial, error) : timed_run(&timed, trial, profile, error);
}

/* It would ask Cargo where to keep its results. */
static const char *const variables[] = {"CRITERION_HOME=" COUNTS_REPEAT_HOME, NULL};

const struct harness criterion_harness = {"criterion", "9criterion7bencher", is_cargo_bench,       build, run,
                                          variables,   .shares_heap = true,  .follows_calls = true};
