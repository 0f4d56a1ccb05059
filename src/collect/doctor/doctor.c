#include "collect/doctor.h"

#include <tally/counters.h>

#include <stdlib.h>
#include <string.h>

bool doctor_test_event(const char *name, struct error *finding) {
    tally_error error;
    tally_counters *counters = tally_counters_open(name, &error);
    if (counters == NULL) {
        return fail(finding, "%s", error.message);
    }
    tally_reading before = {0}, after = {0};
    tally_counters_read(counters, &before);
    for (volatile int turn = 0; turn < 10000; turn++) {
    }
    tally_counters_read(counters, &after);
    tally_count count = tally_counters_subtract(counters, 0, &before, &after);
    bool works = count.why == NULL || fail(finding, "%s", count.why);
    if (works && count.value == 0 && count.source == TALLY_SOURCE_HARDWARE && count.modes != TALLY_MODE_KERNEL) {
        works = fail(finding, "the counter opens but stays at 0; turn on the hypervisor's virtual PMU");
    }
    tally_counters_close(counters);
    return works;
}

bool doctor_test_pmu(struct error *finding) {
    fail(finding, "counts cycles and instructions");
    return doctor_test_event("instructions", finding) && doctor_test_event("cycles", finding);
}

bool doctor_test_ticks(struct error *finding) {
    if (strcmp(tally_ticks_source(), "monotonic") != 0) {
        fail(finding, "%s, at a fixed %.3f MHz", tally_ticks_source(), tally_ticks_per_second() / 1e6);
        return true;
    }
    if (getenv("TALLY_CLOCK") != NULL) {
        return fail(finding, "TALLY_CLOCK makes probes use the slower system clock; run `unset TALLY_CLOCK`");
    }
    return fail(finding, "the counter's rate is not fixed, so probes use the slower system clock; in a virtual "
                         "machine, pass the `invtsc` CPU flag through");
}
