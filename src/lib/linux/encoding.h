/* Events as perf_event wants them, and its refusals as people want them. */
#pragma once

#include "lib/events.h"
#include "lib/linux/kernel.h"

/* Where a generic event's configuration names its PMU. Linux's headers have this only since 5.13. */
enum { PMU_TYPE_SHIFT = 32 };

/* Fills the type, configuration and modes of `parts`, and zeroes the rest. An event has one part, or on a hybrid
 * processor one for each kind of core. Returns how many: 0 if perf_event has no such event. */
size_t tally_perf_encode(const struct tally_event *event, struct perf_event_attr parts[TALLY_MAX_PMUS]);

tally_source tally_perf_source(const struct perf_event_attr *attributes);

/* Sets the event's `why` from the errno with which perf_event_open refused it. */
void tally_perf_explain(struct tally_event *event, int cause);
