#include "profile/steadiness.h"

#include "profile/regions.h"

#include <string.h>

/* For profiles that were saved without a test of the clock. */
static const struct {
    const char *name, *function;
    bool may_follow_type; /* a template's name starts with that of its result */
} harnesses[] = {
    {"Google Benchmark", "benchmark::State::StartKeepRunning"},
    {"Catch2", "Catch::Benchmark::Detail::analyse_samples", true},
    {"Criterion", "criterion::analysis::"},
    {"Go's testing package", "testing.(*B).launch"},
};

bool profile_had_threads(const struct profile *profile) {
    bool had = arrlenu(profile->threads) > arrlenu(profile->processes) && profile->processes != NULL;
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        had |= region_is_of_other_threads(profile->regions[i].name);
    }
    return had;
}

unsigned profile_likely_noise(const struct profile *profile) {
    if (strcmp(profile->collector, "count") != 0) {
        return 0;
    }
    const char *mode = profile_fact(profile, FACT_MODE);
    bool has_remarks = mode != NULL && strcmp(mode, "repeatable") == 0;
    bool races = !has_remarks && profile_had_threads(profile);
    bool varies = false;
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_VARIES]); i++) {
        const char *remark = profile->remarks[REMARK_VARIES][i];
        races |= strcmp(remark, VARIES_THREADS) == 0 || strcmp(remark, VARIES_TIMERS) == 0;
        varies |= strcmp(remark, VARIES_FOLDER) != 0;
    }
    return races ? NOISE_OF_RACES : varies ? NOISE_OF_OTHERS : 0;
}

unsigned profile_likely_luck(const struct profile *profile) {
    bool is_counted = strcmp(profile->collector, "count") == 0;
    return is_counted && profile_had_threads(profile) ? NOISE_OF_RACES : profile_likely_noise(profile);
}

bool profile_clock_is(const struct profile *profile, const char *value) {
    const char *fact = profile_fact(profile, FACT_CLOCK);
    return fact != NULL && strcmp(fact, value) == 0;
}

/* How often the C library returned the time. */
static uint64_t clock_readings(const struct profile *profile) {
    uint32_t returns = profile_find_event(profile, "returns");
    uint64_t readings = 0;
    for (size_t i = 0; returns < profile->row_events && i < arrlenu(profile->functions); i++) {
        const struct profile_function *row = &profile->functions[i];
        bool is_clock = strstr(row->name, "clock_gettime") != NULL || strstr(row->name, "gettimeofday") != NULL;
        readings += is_clock && strcmp(profile->images[row->image].name, "[vdso]") != 0 ? row->cost[returns] : 0;
    }
    return readings;
}

/* Its functions are Python's, and have no rows. But before it calibrates, it spins on the clock to find its precision.
 */
static bool ran_pytest_benchmark(const struct profile *profile) {
    enum { READINGS_OF_A_SPIN = 100000 };
    bool is_pytest = false;
    for (size_t i = 0; i < arrlenu(profile->processes); i++) {
        is_pytest |= strstr(profile->processes[i].name, "pytest") != NULL;
    }
    for (size_t i = 0; i < arrlenu(profile->command); i++) {
        is_pytest |= profile->command[i] != NULL && strstr(profile->command[i], "pytest") != NULL;
    }
    return is_pytest && clock_readings(profile) >= READINGS_OF_A_SPIN;
}

const char *profile_known_harness(const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        for (size_t row = 0; row < COUNT_OF(harnesses); row++) {
            const char *name = profile->functions[i].name, *start = harnesses[row].function;
            if (harnesses[row].may_follow_type ? strstr(name, start) != NULL
                                               : strncmp(name, start, strlen(start)) == 0) {
                return harnesses[row].name;
            }
        }
    }
    return ran_pytest_benchmark(profile) ? "pytest-benchmark" : NULL;
}

const char *profile_timed_harness(const struct profile *profile) {
    if (profile_clock_is(profile, CLOCK_SETS_WORK)) {
        return "the program";
    }
    return profile_clock_is(profile, CLOCK_HARMLESS) ? NULL : profile_known_harness(profile);
}

/* Threads read the clock whenever they wait, so their readings say nothing. */
static uint64_t untested_clock_readings(const struct profile *profile) {
    bool is_telling = !profile_clock_is(profile, CLOCK_HARMLESS) && profile_likely_luck(profile) != NOISE_OF_RACES;
    return is_telling ? clock_readings(profile) : 0;
}

bool profiles_suggest_timed_loop(const struct profile *old, const struct profile *new) {
    enum { READINGS_OF_A_CALIBRATION = 12 }; /* one that doubles its rounds needs few */
    uint64_t before = untested_clock_readings(old), after = untested_clock_readings(new);
    return (before >= READINGS_OF_A_CALIBRATION || profile_clock_is(old, CLOCK_WATCHED)) && after != 0 &&
           after < before - before / 100;
}
