/* Which kind of trace suits the program as it runs now.
 *
 * Lavish traces go into calls and back out, and update few counters, but copy the same blocks many times over. That
 * pays until hot code outgrows the processor's caches and predictors. Frugal traces end where another begins. Where
 * calls can be paired, they also take the shape of functions: they step over calls, and count in line at a branch that
 * often goes either way, so that both ways lead straight on.
 *
 * A program is lavish until it has traced too much. As it may only have been starting up, it gets another try once
 * its calls have cost about as much as tracing everything again would; but only if calls are paired.
 * Callers hold the engine's lock. */
#pragma once

#include <stdbool.h>

extern struct regime {
    bool can_pair_calls; /* cold code then always does; see x86_64/call.h */
    bool frugal;
} regime;

/* Comes after cache_init and log_init. */
void regime_init(void);

static inline bool regime_pairs_calls(void) {
    return regime.frugal && regime.can_pair_calls;
}

/* Each of these may drop all traces. A tick is 65,536 runs of one paired return. */
void regime_note_trace(unsigned instructions);
void regime_note_tick(void);
