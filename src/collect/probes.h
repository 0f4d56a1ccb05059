/* The probes of a running program, read from outside without stopping it. */
#pragma once

#include "base/error.h"
#include "lib/arena.h"

#include <sys/types.h>

/* Starts zeroed. */
struct probes {
    pid_t pid;
    struct tally_arena_view *views; /* stb_ds arrays */
    tally_probe_stats *rows;
    bool has_unlisted; /* the program has more probes than its table holds */
};

/* Maps the process's probes, in place of any mapped before. Those stay, even after it has ended, if this fails. */
bool probes_attach(struct probes *probes, pid_t pid, struct error *error);
bool probes_is_running(const struct probes *probes);
/* Replaces `rows`, with the most time first. */
void probes_read(struct probes *probes);
void probes_reset(const struct probes *probes);
void probes_free(struct probes *probes);
