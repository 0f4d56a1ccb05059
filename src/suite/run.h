/* Builds a suite and measures its benchmarks. */
#pragma once

#include "collect/exact.h"
#include "suite/results.h"
#include "suite/target.h"

/* Zero is the default for each. */
struct run_options {
    struct exact_options engine;
    struct entry_settings settings; /* from the command line, which overrule the plan's */
    const char **filters;           /* stb_ds array of patterns; see benchmark_name_matches */
    uint64_t shard, shards;
    uint64_t jobs, runs;
    bool shows_progress;
    const struct results *baseline; /* whose numbers of iterations to keep, or NULL */
    struct relocation relocation;
    bool drops_missing; /* a program that does not exist has no benchmarks, rather than one that failed */
};

/* Adds to the results, also for benchmarks that fail. `folder` is the plan's. Fails if the build does. */
bool suite_run(const struct plan *plan, const char *folder, const struct run_options *options, struct results *results,
               struct error *error);
