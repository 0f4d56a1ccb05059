#include "profile/steadiness.h"

#include <fnmatch.h>
#include <string.h>

/* Threads that spin or steal work can move a total by a fifth. The other sources change a few system calls. */
enum { NOISE_OF_RACES = 50, NOISE_OF_OTHERS = 5 };

/* For profiles that were saved without a test of the clock. */
static const struct {
    const char *name, *function;
} harnesses[] = {
    {"Google Benchmark", "benchmark::internal::BenchmarkRunner::PredictNumItersNeeded*"},
    {"Catch2", "*Catch::Benchmark::Detail::analyse_samples*"},
    {"Criterion", "criterion::analysis::*"},
    {"Go's testing package", "testing.(\\*B).launch"},
};

unsigned profile_likely_noise(const struct profile *profile) {
    if (strcmp(profile->collector, "count") != 0) {
        return 0;
    }
    /* A run that is not repeatable has no such remarks. */
    bool races = arrlenu(profile->threads) > arrlenu(profile->processes) && profile->processes != NULL;
    bool varies = false;
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_VARIES]); i++) {
        const char *remark = profile->remarks[REMARK_VARIES][i];
        races |= strcmp(remark, VARIES_THREADS) == 0 || strcmp(remark, VARIES_TIMERS) == 0;
        varies |= strcmp(remark, VARIES_FOLDER) != 0;
    }
    return races ? NOISE_OF_RACES : varies ? NOISE_OF_OTHERS : 0;
}

bool profile_clock_is(const struct profile *profile, const char *value) {
    const char *fact = profile_fact(profile, FACT_CLOCK);
    return fact != NULL && strcmp(fact, value) == 0;
}

const char *profile_timed_harness(const struct profile *profile) {
    if (profile_clock_is(profile, CLOCK_SETS_WORK)) {
        return "the program";
    }
    if (profile_clock_is(profile, CLOCK_HARMLESS)) {
        return NULL;
    }
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        for (size_t row = 0; row < COUNT_OF(harnesses); row++) {
            if (fnmatch(harnesses[row].function, profile->functions[i].name, 0) == 0) {
                return harnesses[row].name;
            }
        }
    }
    return NULL;
}
