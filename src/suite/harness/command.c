/* Any command: one run is one iteration. If it marks regions, those are its benchmarks. */
#include "profile/steadiness.h"
#include "suite/harness.h"

enum { FAST_CLOCK_SHIFT = 4 };

/* A loop that runs until its time is up does less when time passes faster. One that fails then shows nothing. */
static bool test_clock(struct trial *trial, struct profile *usual, struct error *error) {
    struct error ignored;
    trial->options.repeat.clock_shift = FAST_CLOCK_SHIFT;
    struct profile *fast = trial_count(trial, NULL, &ignored);
    trial->options.repeat.clock_shift = 0;
    uint64_t total = usual->events[0].total, percent = profile_likely_noise(usual) != 0 ? 10 : 1;
    if (fast != NULL) {
        bool did_less = fast->events[0].total < total - total / 100 * percent;
        for (unsigned step = 1; did_less && profile_had_threads(usual) && step <= OTHER_SCHEDULES; step++) {
            trial->options.repeat.seed += step;
            struct profile *other = trial_count(trial, NULL, &ignored);
            trial->options.repeat.seed -= step;
            total = other != NULL ? other->events[0].total : total;
            did_less = fast->events[0].total < total - total / 100 * percent;
            profile_free(other);
        }
        profile_set_fact(usual, FACT_CLOCK, did_less ? CLOCK_SETS_WORK : CLOCK_HARMLESS);
    }
    profile_free(fast);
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
    if (*profile == NULL || !is_first) {
        return *profile != NULL;
    }
    return !(findings.read_clock_often || profile_clock_is(*profile, CLOCK_WATCHED) ||
             profile_timed_harness(*profile) != NULL) ||
           test_clock(trial, *profile, error);
}

const struct harness command_harness = {"command", .run = run, .runs_whole = true};
