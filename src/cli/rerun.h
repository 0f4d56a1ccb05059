/* What commands share that run one program several times. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#include <sys/types.h>

/* Standard input, which must be the same for every run. */
struct rerun_input {
    off_t start; /* -1 if it cannot be wound back */
    int watch;   /* becomes readable once a pipe has been read from; or -1 */
};

/* Call before the first run. */
struct rerun_input rerun_mark_input(bool has_several_runs);
/* Winds a file back. Fails if a run has taken data from a pipe, and warns in the profile if that cannot be known. */
bool rerun_rewind_input(const struct rerun_input *input, struct profile *profile, struct error *error);
void rerun_free_input(struct rerun_input *input);
/* By a signal, or as programs do that catch Ctrl-C. That ends the series. */
bool rerun_was_interrupted(const struct profile *profile);
