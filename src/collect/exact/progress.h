/* The progress line of a long run. The terminal is the program's, so the line keeps to the right margin, leaves the
 * cursor where it was, and stays away while the program writes, waits, or has the terminal in raw mode. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled, shown;
    int watch; /* tells of writes to the terminal; -1 until the run has proved long */
    uint64_t due_ns, last_ns, last_instructions;
};

/* Times are CLOCK_MONOTONIC. */
void progress_open(struct progress *progress, bool wanted, uint64_t now_ns);
/* Counting the instructions takes time, so ask this first. */
bool progress_is_due(struct progress *progress, uint64_t now_ns);
/* `spent_ns` is how long the counting took. */
void progress_show(struct progress *progress, uint64_t instructions, uint64_t now_ns, uint64_t spent_ns);
void progress_close(struct progress *progress);
