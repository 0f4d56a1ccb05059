/* Which kind of trace suits the program as it runs now.
 *
 * Inlining traces go into calls and back out, and update few counters, but copy the same blocks many times over. That
 * pays until hot code outgrows the processor's caches and predictors. Compact traces end where another begins. Where
 * calls can be paired, they also take the shape of functions: they step over calls, and count in line at a branch that
 * often goes either way, so that both ways lead straight on.
 *
 * A program gets inlining traces until it has traced too much. As it may only have been starting up, it gets them again
 * once its calls have cost about as much as tracing everything anew would; but only if calls are paired. */
#pragma once

#include "engine/jit/state.h"
#include "engine/runtime/archive.h"

/* Comes after code_cache_init. */
void policy_init(void);

void policy_archive(struct archive *archive);

static inline bool policy_pairs_calls(void) {
    return jit.policy.compact && jit.policy.can_pair_calls;
}

/* Each of these may drop all traces. A tick is 65,536 runs of one paired return. */
void policy_note_trace(unsigned instructions);
void policy_note_tick(void);
