/* All that the perf_event layer asks of the kernel, but for reading. Tests link a stand-in for it. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { TALLY_MAX_PMUS = 4 };

/* Returns a descriptor and sets the id that its values and samples carry; or returns a negative errno. */
int tally_perf_event_open(struct perf_event_attr *attributes, pid_t pid, int cpu, int leader, uint64_t *id);

/* The perf_event types of the PMUs of a hybrid processor's kinds of core. Returns 0 or 1 for any other processor. */
size_t tally_perf_core_pmus(uint32_t types[TALLY_MAX_PMUS]);

/* A number in /proc/sys/kernel, or `otherwise`. */
long tally_kernel_setting(const char *name, long otherwise);
