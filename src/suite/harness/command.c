/* Any command: one run is one iteration. If it marks regions, those are its benchmarks. */
#include "collect/exact/clock_test.h"
#include "profile/steadiness.h"
#include "suite/harness.h"

/* A run that fails shows nothing. */
static bool run_for_clock_test(void *trial, struct profile **run, struct error *error) {
    *run = trial_count(trial, NULL, error);
    return true;
}

static bool test_clock(struct trial *trial, struct profile *usual, const struct repeat_findings *findings,
                       struct error *error) {
    struct clock_test test = {NULL, findings, &(struct selection){0}, &trial->options.repeat, run_for_clock_test,
                              trial};
    arrput(test.usual, usual);
    const char *verdict = NULL;
    if (clock_test_is_needed(&test) && clock_test_run(&test, &verdict, error)) {
        profile_set_fact(usual, FACT_CLOCK, verdict);
    }
    arrfree(test.usual);
    return profile_timed_harness(usual) == NULL ||
           fail(error,
                "%s decides by the clock how much work to do, so slower code would not count as more; name "
                "its `harness:`, or give it a fixed number of iterations",
                profile_timed_harness(usual));
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    bool is_first = trial->iterations == 0;
    struct repeat_findings findings = {0};
    trial->iterations = 1;
    trial->options.repeat.findings = &findings;
    bool may_split = trial->target->entry->harness == NULL && trial->options.only_in == NULL;
    *profile = is_first && may_split ? regions_list(trial, error) : trial_count(trial, NULL, error);
    trial->options.repeat.findings = NULL;
    bool was_warm_up = *profile != NULL && is_first && footprint_fills_cache(&findings.footprint);
    footprint_free(&findings.footprint);
    if (arrlen(trial->items) != 0) {
        profile_free(*profile);
        *profile = NULL;
        return true;
    }
    if (was_warm_up) {
        profile_free(*profile);
        *profile = trial_count(trial, NULL, error);
    }
    return *profile != NULL && (!is_first || test_clock(trial, *profile, &findings, error));
}

const struct harness command_harness = {"command", .run = run, .runs_whole = true};
