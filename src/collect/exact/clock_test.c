#include "collect/exact/clock_test.h"

#include "profile/parts.h"
#include "profile/regions.h"
#include "profile/statistics.h"
#include "profile/steadiness.h"

#include <sys/param.h>

/* How much faster the clock runs, as powers of two. A program whose timeouts trip at one pace is tried at the next. */
static const struct pace { uint32_t clock_shift, wait_shift; } fast_paces[] = {{4, 3}, {1, 1}};

/* stb_ds arrays. The controls are further runs at the usual pace, to show that it was the clock and not running again.
 */
struct trials {
    struct profile **fast, **controls;
};

bool clock_test_is_needed(const struct clock_test *test) {
    return test->findings->read_clock_often || test->findings->waits_pace_work ||
           profile_clock_is(test->usual[0], CLOCK_WATCHED) || profile_known_harness(test->usual[0]) != NULL;
}

static bool did_less_of(struct part part, const struct clock_test *test, const struct trials *trials) {
    uint64_t percent = profile_likely_luck(test->usual[0]) != 0 ? 10 : 1;
    uint64_t *usual = part_amounts(part, test->usual);
    for (size_t i = 0; i < arrlenu(trials->controls); i++) {
        arrput(usual, part_amount(part, trials->controls[i]));
    }
    struct range range = statistics_range(usual);
    arrfree(usual);
    uint64_t margin = MIN((range.most - range.least) / 2, range.least / 4) + range.least * percent / 100;
    bool less = true;
    for (size_t i = 0; i < arrlenu(trials->fast); i++) {
        less &= part_amount(part, trials->fast[i]) + margin < range.least;
    }
    return less;
}

/* Other threads may well spin for some time before they sleep. */
static bool did_less(const struct clock_test *test, const struct trials *trials) {
    for (size_t i = 0; i < parts_count(test->selection, test->usual[0]); i++) {
        struct part part = part_of(test->selection, test->usual[0], i, 0);
        if ((part.region == NULL || !region_is_of_other_threads(part.region)) && did_less_of(part, test, trials)) {
            return true;
        }
    }
    return false;
}

static bool add_trial(const struct clock_test *test, struct pace pace, uint32_t order, struct profile ***runs,
                      struct error *error) {
    struct repeat_options *options = test->options;
    struct profile *run = NULL;
    options->clock_shift = pace.clock_shift;
    options->wait_shift = test->findings->waits_pace_work ? pace.wait_shift : 0;
    options->order = order;
    bool ok = test->run(test->context, &run, error);
    options->clock_shift = options->wait_shift = options->order = 0;
    if (run != NULL) {
        arrput(*runs, run);
    }
    return ok;
}

static void free_runs(struct profile **runs) {
    while (arrlen(runs) > 0) {
        profile_free(arrpop(runs));
    }
    arrfree(runs);
}

/* Threads can halve a count by chance, so they must do less several times over, each in another order. */
bool clock_test_run(const struct clock_test *test, const char **verdict, struct error *error) {
    struct trials trials = {0};
    struct pace pace = {0};
    bool ok = true;
    for (size_t i = 0; ok && trials.fast == NULL && i < COUNT_OF(fast_paces); i++) {
        pace = fast_paces[i];
        ok = add_trial(test, pace, 0, &trials.fast, error);
    }
    size_t wanted = profile_likely_luck(test->usual[0]) == NOISE_OF_RACES ? NOISE_RUNS : 1;
    for (uint32_t i = 0; ok && trials.fast != NULL && i < wanted && did_less(test, &trials); i++) {
        uint32_t order = arrlenu(test->usual) + i;
        bool needs_control = i == 0 || order < wanted;
        ok = (i == 0 || add_trial(test, pace, i, &trials.fast, error)) &&
             (!needs_control || add_trial(test, (struct pace){0}, order, &trials.controls, error));
    }
    *verdict = trials.fast == NULL ? CLOCK_WATCHED : did_less(test, &trials) ? CLOCK_SETS_WORK : CLOCK_HARMLESS;
    free_runs(trials.fast);
    free_runs(trials.controls);
    return ok;
}
