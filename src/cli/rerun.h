/* What commands share that run one program several times. */
#pragma once

#include "profile/profile.h"

#include <sys/types.h>

/* Call before the first run: where standard input stands, or -1 if it cannot be wound back. */
off_t rerun_mark_input(void);
/* Every run should read the same input. Winds a file back, and warns in the profile of a pipe. */
void rerun_rewind_input(struct profile *profile, off_t mark);
/* By a signal, or as programs do that catch Ctrl-C. That ends the series. */
bool rerun_was_interrupted(const struct profile *profile);
