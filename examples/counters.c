/* What does this loop cost? Build with `cc counters.c -ltally`; with no PMU, run it under `tally count -q`. */
#include <tally/counters.h>

#include <inttypes.h>
#include <stdio.h>

int main(void) {
    tally_error error;
    tally_counters *counters = tally_counters_open("cycles,instructions,branches,task-clock", &error);
    if (counters == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    tally_reading before, after;
    tally_counters_read(counters, &before);
    for (volatile int i = 0; i < 1000000; i++) {
    }
    tally_counters_read(counters, &after);

    for (size_t i = 0; i < tally_counters_size(counters); i++) {
        tally_count count = tally_counters_subtract(counters, i, &before, &after);
        if (count.source == TALLY_SOURCE_NONE) {
            printf("%-14s not counted: %s\n", count.event, count.why);
        } else {
            printf("%-14s %" PRIu64 " (%s)\n", count.event, count.value, tally_source_name(count.source));
        }
    }
    tally_counters_close(counters);
    return 0;
}
