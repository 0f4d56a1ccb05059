/* Google Benchmark. Each thread of a round makes a State, which holds the number of iterations and the timer. With no
 * minimum time and two repetitions, the first round warms up and the second is measured. */
#include "suite/harness.h"
#include "suite/timed.h"

#include <string.h>

enum { BATCH_LEFTOVER = 8, MAX_ITERATIONS = 16 }; /* in a State, since version 1.4 */
#define LEAP_NS (UINT64_C(3600) * 1000000000)

static const struct edge edges[] = {
    {"5StateC", "benchmark::State::State(!(benchmark::State*)", EDGE_ROUND | EDGE_OPEN, EDGE_SET_FIELD},
    {"StartKeepRunning", "benchmark::State::StartKeepRunning()", 0, EDGE_START},
    {"FinishKeepRunning", "benchmark::State::FinishKeepRunning()", EDGE_ADD_FIELDS | EDGE_STOP | EDGE_CLOSE},
    {"PauseTiming", "benchmark::State::PauseTiming()", EDGE_STOP},
    {"ResumeTiming", "benchmark::State::ResumeTiming()", 0, EDGE_START},
};

enum { NEEDED_EDGES = (1 << 3) - 1 };

/* Benchmarks may share a name, and then all run. A selector is "COPY COPIES NAME", where the first copy is 0. */
static bool list(struct trial *trial, struct error *error) {
    if (!trial_ask(trial, (const char *[]){"--benchmark_list_tests=true", "--benchmark_format=console", NULL}, error)) {
        return false;
    }
    struct {
        char *key;
        unsigned copies, seen;
    } *counts = NULL;
    char **names = NULL, *rest = trial->output;
    for (char *name; (name = trial_next_line(&rest)) != NULL;) {
        if (shgeti(counts, name) < 0) {
            shputs(counts, (__typeof__(*counts)){name});
        }
        shgetp(counts, name)->copies++;
        arrput(names, name);
    }
    for (size_t i = 0; i < arrlenu(names); i++) {
        unsigned copy = shgetp(counts, names[i])->seen++, copies = shgetp(counts, names[i])->copies;
        trial_add_item(trial, copy == 0 ? names[i] : arena_format(&trial->arena, "%s #%u", names[i], copy + 1),
                       arena_format(&trial->arena, "%u %u %s", copy, copies, names[i]));
    }
    shfree(counts);
    arrfree(names);
    return true;
}

static void plan(struct trial *trial, struct attempt *attempt) {
    char *name = NULL;
    uint32_t copy = strtoul(trial->selector, &name, 10), copies = strtoul(name, &name, 10);
    const char *threads_part = strstr(++name, "/threads:");
    uint32_t threads = threads_part != NULL ? strtoul(threads_part + strlen("/threads:"), NULL, 10) : 1;
    threads += threads == 0;
    uint32_t rounds = attempt->number != 0 ? attempt->seen.rounds / threads / copies : 2;
    uint32_t rounds_before = copy * rounds + (rounds > 1);
    /* A time that the benchmark sets for itself overrules the option. If it also reports its own, no leap ends a round.
     */
    bool has_own_time = strstr(name, "/min_time:") != NULL || strstr(name, "/min_warmup_time:") != NULL;
    bool keeps_iterations =
        strstr(name, "/iterations:") != NULL || (has_own_time && strstr(name, "/manual_time") != NULL);
    attempt->stopwatch.plan = (struct counts_stopwatch_plan){
        .iterations = keeps_iterations ? 0 : (attempt->iterations + threads - 1) / threads,
        .first_round = rounds_before * threads + 1,
        .last_round = (rounds_before + 1) * threads,
        .field = MAX_ITERATIONS,
        .added_fields = {MAX_ITERATIONS, BATCH_LEFTOVER},
        .leap_ns = has_own_time ? LEAP_NS : 0,
    };
    /* A single repetition is not warm. Versions before 1.7 would refuse this as an option. */
    if (strstr(arena_format(&trial->arena, "%s/", name), "/repeats:1/") != NULL &&
        strstr(name, "/manual_time") == NULL) {
        trial_set_variable(trial, "BENCHMARK_MIN_WARMUP_TIME=1e-9");
    }
    ATTEMPT_ADD_EDGES(attempt, edges);
    ATTEMPT_ADD_ARGUMENTS(
        attempt, arena_format(&trial->arena, "--benchmark_filter=^%s$", trial_escape(trial, name, "\\^$.|?*+()[{")),
        "--benchmark_min_time=0", "--benchmark_repetitions=2", "--benchmark_out_format=console",
        "--benchmark_format=json" /* keeps its heading out of the last words of a failure */);
}

/* What follows the mark, up to the quote that ends its line; or NULL. */
static const char *message_after(struct trial *trial, const char *mark) {
    const char *start = strstr(trial->report, mark);
    start = start != NULL ? start + strlen(mark) : NULL;
    const char *end = start != NULL ? strstr(start, "'\n") : NULL;
    return end != NULL ? arena_format(&trial->arena, "%.*s", (int)(end - start), start) : start;
}

static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    (void)profile;
    const char *problem = message_after(trial, "ERROR OCCURRED: '");
    trial->skipped = message_after(trial, "SKIPPED: '");
    if (problem != NULL) {
        return fail(error, "%s", problem);
    }
    /* With no report, the name was only a line that the program prints. */
    if (trial->skipped != NULL || (*trial->report == '\0' && attempt->seen.rounds == 0)) {
        return true;
    }
    trial->iterations = attempt->seen.iterations + (attempt->seen.iterations == 0);
    return (attempt->seen.edges_met & NEEDED_EDGES) == NEEDED_EDGES || timed_fail_unseen(error, "benchmark::State");
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude, "--benchmark_out"};
    return trial->selector == NULL ? list(trial, error) : timed_run(&timed, trial, profile, error);
}

const struct harness google_harness = {"google-benchmark", "9benchmark5State16StartKeepRunning", .run = run,
                                       .shares_heap = true, .follows_calls = true};
