/* The options that say which suite to run, and how. `bench` and `history` share them. */
#pragma once

#include "cli/engine_options.h"
#include "suite/revision.h"

/* Starts zeroed. */
struct suite_options {
    const char *file, *build, *harness;
    struct run_options run;

    /* suite_options_load sets these. */
    struct plan plan;
    const char *folder; /* the plan's */
};

extern const struct option_row suite_options[];

#define SUITE_OPTIONS(options)                 \
    {suite_options, options}, {                \
        engine_options, &(options)->run.engine \
    }

/* Makes the plan: that of the command, which ends in NULL, or of the file if the command is empty. Turns on what the
 * plan's limits and these need. */
bool suite_options_load(struct suite_options *options, char *const *command, const struct threshold *limits,
                        struct error *error);
/* Close the revisions even if this fails. */
bool suite_options_open_revisions(const struct suite_options *options, struct revisions *revisions,
                                  struct error *error);
void suite_options_free(struct suite_options *options);
