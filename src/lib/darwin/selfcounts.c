/* The two counts that macOS keeps for every thread, and gives without root. They include the kernel's work. */
#include "lib/darwin/kperf.h"

#include <errno.h>
#include <stdlib.h>

enum { INSTRUCTIONS_AND_CYCLES = 1 };
enum { INSTRUCTIONS, CYCLES, TOTALS };

/* In libSystem, though in no public header. */
int thread_selfcounts(int kind, void *buffer, size_t size);

static int choose_selfcount(struct tally_event *event) {
    uint64_t totals[TOTALS] = {0};
    if ((event->kind != TALLY_KIND_INSTRUCTIONS && event->kind != TALLY_KIND_CYCLES) ||
        (event->modes_given && event->modes != TALLY_MODE_BOTH)) {
        return -1;
    }
    if (thread_selfcounts(INSTRUCTIONS_AND_CYCLES, totals, sizeof totals) != 0 || totals[CYCLES] == 0) {
        event->why = (tally_error){"this Mac has no counters, as in a virtual machine; run on the host"};
        return -1;
    }
    event->modes = TALLY_MODE_BOTH;
    return event->kind == TALLY_KIND_CYCLES ? CYCLES : INSTRUCTIONS;
}

static void *open_selfcounts(struct tally_events *events) {
    return tally_picks_take(events, TALLY_SOURCE_HARDWARE, choose_selfcount);
}

static int read_selfcounts(void *picks, tally_reading *reading) {
    uint64_t totals[TOTALS];
    if (thread_selfcounts(INSTRUCTIONS_AND_CYCLES, totals, sizeof totals) != 0) {
        return -errno;
    }
    tally_picks_fill(picks, totals, reading);
    return 0;
}

static const struct tally_backend selfcounts = {.open = open_selfcounts, .read = read_selfcounts, .close = free};

const struct tally_backend *const tally_backends[] = {&tally_kperf_backend, &selfcounts, &tally_usage_backend};
