/* What the kernel accounts to every thread anyway, and so gives where its counters are denied. */
#include "lib/source.h"
#include "lib/system.h"
#include "lib/ticks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { CPU_TIME, FAULTS, MINOR_FAULTS, MAJOR_FAULTS, SWITCHES, TOTALS };

static const struct {
    enum tally_kind kind;
    int total;
} offers[] = {
    {TALLY_KIND_TASK_CLOCK, CPU_TIME},       {TALLY_KIND_CPU_CLOCK, CPU_TIME},
#ifdef RUSAGE_THREAD
    {TALLY_KIND_PAGE_FAULTS, FAULTS},        {TALLY_KIND_MINOR_FAULTS, MINOR_FAULTS},
    {TALLY_KIND_MAJOR_FAULTS, MAJOR_FAULTS}, {TALLY_KIND_CONTEXT_SWITCHES, SWITCHES},
#endif
};

static int choose_usage(struct tally_event *event) {
    for (size_t i = 0; i < TALLY_COUNT_OF(offers); i++) {
        if (offers[i].kind == event->kind && event->modes == TALLY_MODE_BOTH) {
            return offers[i].total;
        }
    }
    return -1;
}

static void *open_usage(struct tally_events *events) {
    return tally_picks_take(events, TALLY_SOURCE_KERNEL, choose_usage);
}

static int read_usage(void *picks, tally_reading *reading) {
    uint64_t totals[TOTALS] = {[CPU_TIME] = tally_clock_ns(CLOCK_THREAD_CPUTIME_ID)};
#ifdef RUSAGE_THREAD
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0) {
        return -errno;
    }
    totals[FAULTS] = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
    totals[MINOR_FAULTS] = (uint64_t)usage.ru_minflt;
    totals[MAJOR_FAULTS] = (uint64_t)usage.ru_majflt;
    totals[SWITCHES] = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
#endif
    tally_picks_fill(picks, totals, reading);
    return 0;
}

const struct tally_backend tally_usage_backend = {.open = open_usage, .read = read_usage, .close = free};
