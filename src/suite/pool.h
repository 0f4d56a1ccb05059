/* Runs jobs side by side, each in a process of its own, so that one that crashes or hangs takes no other with it. */
#pragma once

#include "suite/scratch.h"

#include <stdint.h>
#include <stdio.h>

struct job {
    const char *name; /* for the progress line */
    uint64_t timeout_ms;
    void *subject;
};

struct job_result {
    bool timed_out;
    char *answer; /* what `work` wrote, with a zero byte after it; NULL if it did not return */
    size_t size;
    const char *last_words; /* the end of its standard error */
};

/* Starts zeroed but for the first six fields. */
struct pool {
    const struct scratch *scratch;
    size_t width;
    bool shows_progress; /* if stderr is a terminal */
    /* Runs in the job's process, whose standard output and error go to a file. */
    void (*work)(void *context, void *subject, FILE *answer);
    /* Runs in tally's, and may add jobs. On false, the pool stops. */
    bool (*take)(void *context, void *subject, const struct job_result *result, struct error *error);
    void *context;

    struct job *jobs; /* stb_ds array; they start in this order */
    size_t started, finished;
};

/* Returns once all the jobs so far have finished, and may be called again. No process is left, whatever the result. */
bool pool_run(struct pool *pool, struct error *error);
/* The cores that tally may use. */
size_t pool_usual_width(void);
