/* The collector of totals: time, memory, and the kernel's and the processor's counters, for a program running bare. */
#pragma once

#include "base/error.h"
#include "lib/events.h"
#include "profile/profile.h"

#include <sys/resource.h>

/* Zero is the default for each. */
struct stat_options {
    const char **events; /* stb_ds array; they replace the usual ones, but for time and memory */
    int streams[3];      /* descriptors to use as the program's stdin, stdout and stderr */
};

/* Runs the command once. The first event is "wall-time". A program that fails or is killed still gives a profile. */
struct profile *stat_collect(char *const *command, const struct stat_options *options, struct error *error);

/* Adds another run with the same options, and frees it. Each event's `runs` then lists them, and its total is their
 * mean. The exit is the first bad one. */
void stat_add_run(struct profile *profile, struct profile *run);

/* ---- What each system provides ---- */

struct stat_run {
    int wait_status;
    uint64_t wall_ns, peak_bytes;
    struct rusage usage;
    tally_count counts[TALLY_MAX_EVENTS];
};

extern const char stat_usual_events[];

bool stat_measure(char *const *command, const int streams[3], struct tally_events *events, struct stat_run *run,
                  struct error *error);
/* Adds the totals of `tally count`, from a run of its own. */
bool stat_add_exact(struct profile *profile, char *const *command, const int streams[3], struct error *error);
