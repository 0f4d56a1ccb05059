/* Puts off the signals that would end tally while it holds results that are not yet saved.
 *
 * They are caught rather than blocked, so a program that tally starts inherits nothing of this, and a write that waits
 * on a pipe still fails. */
#pragma once

#include <stdbool.h>

/* From now on such a signal is only noted, and passing `ulimit -f` is an error of the write. */
void interrupt_defer(void);
/* Whether one was noted, so that long work can stop early. */
bool interrupt_is_pending(void);
/* A further signal ends tally at once. One that was noted still waits. */
void interrupt_allow(void);
/* Allows signals, and if one was noted, says so and ends tally by it. */
void interrupt_deliver(void);
