/* How often `compare` runs its commands, and which of the runs count.
 *
 * A round runs each command once, in turn, so that whatever drifts on the machine falls on all alike. A command may
 * have side effects, so there is one round unless it shows a reason for more:
 *
 *   - A command found what another had left, or filled a cache. The round was then a warm-up.
 *   - The commands differ, and had threads or met a source of variation. More rounds measure the noise.
 *   - A command watched the clock. It runs again with a faster one, to see whether that sets how much it does. */
#pragma once

#include "cli/command_line.h"
#include "collect/exact.h"
#include "collect/stat.h"
#include "profile/select.h"
#include "report/gate.h"

struct rounds {
    struct command_line *lines; /* stb_ds array */
    struct exact_options engine;
    bool use_stat;
    struct stat_options stat;
    uint64_t wanted; /* rounds that count; 0 for as many as it takes */
    bool once;       /* no command may run twice */
    const char *input;
    bool show_output, ignore_failure;
    const struct selection *selection;
    const struct threshold *thresholds; /* stb_ds array */
};

/* Appends one profile for each command to the stb_ds array `profiles`. Sets `*doubt` if the order of the commands may
 * have decided the result. */
bool rounds_run(struct rounds *rounds, struct profile ***profiles, const char **doubt, struct error *error);
/* Afterwards: runs a command once more, unseen, with a call graph. NULL if it cannot run again, or fails. */
struct profile *rounds_count_calls(void *rounds, size_t index, bool whole);
