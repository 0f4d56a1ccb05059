#include "suite/timed.h"

#include "profile/steadiness.h"

#include <string.h>
#include <sys/param.h>

enum {
    MOST_ATTEMPTS = 6,
    /* On the simulated clock: 20 million instructions. That hides what it costs to start and stop a timer. */
    BUDGET_NS = 5000000,
    MOST_ITERATIONS = 10000,
};

static const struct edge heap_edge[] = {{"tally_heap_generation", "tally_heap_generation", EDGE_NAME_HEAP}};

void attempt_add_edges(struct attempt *attempt, const struct edge *edges, size_t count) {
    struct edge *next = attempt->stopwatch.edges;
    while (next->name != NULL) {
        next++;
    }
    memcpy(next, edges, count * sizeof *edges);
}

bool timed_fail_unseen(struct error *error, const char *function) {
    return fail(error,
                "tally cannot find %s in it, and so cannot tell what the harness times; build it without stripping, "
                "and the harness's library without link-time optimisation",
                function);
}

/* A power of ten, so that a change to the benchmark seldom changes it. */
static uint64_t iterations_within_budget(uint64_t span_ns, uint64_t counted) {
    uint64_t iterations = 1;
    while (iterations < MOST_ITERATIONS && span_ns / counted * iterations * 10 <= BUDGET_NS) {
        iterations *= 10;
    }
    return iterations;
}

static void make_plan(const struct timed_harness *harness, struct trial *trial, struct attempt *attempt) {
    memset(&attempt->stopwatch, 0, sizeof attempt->stopwatch);
    attempt->arguments = NULL;
    harness->plan(trial, attempt);
    ATTEMPT_ADD_EDGES(attempt, heap_edge);
}

static bool have_same_plan(const struct attempt *a, const struct attempt *b) {
    bool same = memcmp(&a->stopwatch.plan, &b->stopwatch.plan, sizeof a->stopwatch.plan) == 0 &&
                arrlen(a->arguments) == arrlen(b->arguments);
    for (size_t i = 0; same && i < STOPWATCH_MOST_EDGES; i++) {
        const struct edge *first = &a->stopwatch.edges[i], *second = &b->stopwatch.edges[i];
        same =
            first->name == second->name && first->at_entry == second->at_entry && first->at_return == second->at_return;
    }
    for (size_t i = 0; same && i < arrlenu(a->arguments); i++) {
        same = strcmp(a->arguments[i], b->arguments[i]) == 0;
    }
    return same;
}

static struct profile *try(const struct timed_harness *harness, struct trial *trial, struct attempt *attempt,
                           struct error *error) {
    const char *path = harness->report_option != NULL ? trial_make_file(trial, error) : "";
    if (path == NULL) {
        return NULL;
    }
    const char **arguments = NULL;
    for (size_t i = 0; i < arrlenu(attempt->arguments); i++) {
        arrput(arguments, attempt->arguments[i]);
    }
    arrput(arguments, *path != '\0' ? arena_format(&trial->arena, "%s=%s", harness->report_option, path) : NULL);
    arrput(arguments, NULL);
    struct exact_options asked = trial->options;
    if (attempt->is_probe) { /* its profile is not kept */
        trial->options = (struct exact_options){.repeat = asked.repeat};
    }
    trial->options.stopwatch = &attempt->stopwatch;
    trial->options.repeat.schedule = SCHEDULE_SERIAL;
    struct profile *profile = trial_count(trial, arguments, error);
    trial->options = asked;
    arrfree(arguments);
    trial->report = trial_take_file(trial, path);
    trial->iterations = 0;
    attempt->seen = attempt->stopwatch.report;
    if (profile != NULL && !harness->conclude(trial, attempt, profile, error)) {
        profile_free(profile);
        return NULL;
    }
    return profile;
}

bool timed_run(const struct timed_harness *harness, struct trial *trial, struct profile **profile,
               struct error *error) {
    struct attempt *attempt = trial->state;
    if (attempt == NULL) {
        attempt = trial->state = arena_allocate(&trial->arena, sizeof *attempt);
        attempt->is_probe = trial->wanted_iterations == 0 && !harness->needs_no_probe;
        attempt->iterations = attempt->is_probe ? 1 : trial->wanted_iterations;
        make_plan(harness, trial, attempt);
    }
    for (int left = MOST_ATTEMPTS; left > 0; left--) {
        struct profile *counted = try(harness, trial, attempt, error);
        if (counted == NULL || trial->iterations == 0) {
            bool ok = counted != NULL;
            profile_free(counted);
            return ok;
        }
        struct attempt last = *attempt;
        if (trial->wanted_iterations == 0 && !harness->needs_no_probe && attempt->number <= 1) {
            uint64_t fitting = iterations_within_budget(attempt->seen.span_ns, trial->iterations);
            attempt->iterations = MAX(attempt->iterations, fitting);
        }
        attempt->is_probe = false;
        attempt->number++;
        make_plan(harness, trial, attempt);
        bool is_settled = !last.is_probe && have_same_plan(&last, attempt);
        arrfree(last.arguments);
        if (is_settled) {
            profile_set_fact(counted, FACT_CLOCK, CLOCK_HARMLESS);
            *profile = counted;
            return true;
        }
        profile_free(counted);
    }
    return fail(error, "it uses the harness's timer differently in each run");
}
