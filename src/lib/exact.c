/* Counts from tally's translator, when it is running this program. */
#include "lib/error.h"
#include "lib/source.h"

#include <tally/region.h>

#include <errno.h>
#include <stdlib.h>

static const enum tally_kind kinds[TALLY_EXACT_EVENTS] = {
    [TALLY_EXACT_INSTRUCTIONS] = TALLY_KIND_INSTRUCTIONS,
    [TALLY_EXACT_LOADS] = TALLY_KIND_LOADS,
    [TALLY_EXACT_STORES] = TALLY_KIND_STORES,
    [TALLY_EXACT_PREFETCHES] = TALLY_KIND_PREFETCHES,
    [TALLY_EXACT_BRANCHES] = TALLY_KIND_BRANCHES,
    [TALLY_EXACT_CONDITIONAL_BRANCHES] = TALLY_KIND_CONDITIONAL_BRANCHES,
    [TALLY_EXACT_CALLS] = TALLY_KIND_CALLS,
    [TALLY_EXACT_RETURNS] = TALLY_KIND_RETURNS,
    [TALLY_EXACT_INDIRECT_BRANCHES] = TALLY_KIND_INDIRECT_BRANCHES,
    [TALLY_EXACT_SYSCALLS] = TALLY_KIND_SYSCALLS,
    [TALLY_EXACT_REP_ITERATIONS] = TALLY_KIND_REP_ITERATIONS,
    [TALLY_EXACT_ATOMICS] = TALLY_KIND_ATOMICS,
    [TALLY_EXACT_DIVISIONS] = TALLY_KIND_DIVISIONS,
};

static int choose_exact(struct tally_event *event) {
    for (int i = 0; i < TALLY_EXACT_EVENTS; i++) {
        if (kinds[i] == event->kind && event->modes == TALLY_MODE_USER) {
            return i;
        }
    }
    if (tally_event_class(event) == TALLY_CLASS_HARDWARE) {
        event->refused = true;
        tally_fail(&event->why, "under `tally count` the processor would count the translator too; run it bare");
    } else if (tally_event_class(event) == TALLY_CLASS_EXACT) {
        tally_fail(&event->why, "`tally count` counts user mode only; drop the suffix");
    }
    return -1;
}

static void *open_exact(struct tally_events *events) {
    uint64_t totals[TALLY_EXACT_EVENTS];
    bool translated = tally_read(totals) == TALLY_EXACT_EVENTS;
    return translated ? tally_picks_take(events, TALLY_SOURCE_EXACT, choose_exact) : NULL;
}

static int read_exact(void *picks, tally_reading *reading) {
    uint64_t totals[TALLY_EXACT_EVENTS];
    if (tally_read(totals) != TALLY_EXACT_EVENTS) {
        return -ENODEV;
    }
    tally_picks_fill(picks, totals, reading);
    return 0;
}

const struct tally_backend tally_exact_backend = {.open = open_exact, .read = read_exact, .close = free};
