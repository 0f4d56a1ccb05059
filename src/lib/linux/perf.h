/* Counting with perf_event, for libtally's own thread and for `tally stat`'s child. */
#pragma once

#include "lib/source.h"

#include <sys/types.h>

extern const struct tally_backend tally_perf_backend;

/* As the backend's open, but for a process that has yet to exec, from that exec on and with all its descendants. */
void *tally_perf_open_child(struct tally_events *events, pid_t child);
