/* Runs a benchmark of a harness that has a timer, until the stopwatch counts just what that times in one warm round.
 *
 * The first run is a probe of one iteration, which shows how many to ask for. It may have been cold, so the next run
 * can raise that number. Each run also shows how the harness used
 * its timer, and the plan is made anew from that. The run that leads to its own plan again is the result. */
#pragma once

#include "suite/trial.h"

struct attempt {
    uint64_t iterations; /* to ask for */
    bool is_probe;
    unsigned number;                     /* from 0 */
    struct counts_stopwatch_report seen; /* by the run before; zero at first */
    struct stopwatch stopwatch;
    const char **arguments; /* stb_ds array */
    uint64_t memory;        /* the harness's own, from one attempt to the next */
};

struct timed_harness {
    /* Sets the plan, and adds edges and arguments. They are all empty before. */
    void (*plan)(struct trial *trial, struct attempt *attempt);
    /* After the run, with `seen` up to date. Sets trial->iterations to the number that were counted. That stays 0 if it
     * lists items, skips the benchmark, or finds that there is none. */
    bool (*conclude)(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error);
    /* If set, names the argument that gives the harness a file for its report, which is then trial->report. */
    const char *report_option;
    bool needs_no_probe; /* `iterations` is then 0 unless the user gave a number */
};

/* The thread of Go's runtime that wakes by the clock. */
#define GO_MONITOR_EDGE \
    { "runtime.sysmon", "runtime.sysmon", EDGE_STAND_ASIDE }

/* As the `run` of a harness. */
bool timed_run(const struct timed_harness *harness, struct trial *trial, struct profile **profile, struct error *error);

void attempt_add_edges(struct attempt *attempt, const struct edge *edges, size_t count);
#define ATTEMPT_ADD_EDGES(attempt, array) attempt_add_edges(attempt, array, COUNT_OF(array))
#define ATTEMPT_ADD_ARGUMENTS(attempt, ...) words_append(&(attempt)->arguments, (const char *[]){__VA_ARGS__, NULL})

/* Fails: the harness ran the benchmark, but that function of it was never seen. */
bool timed_fail_unseen(struct error *error, const char *function);
