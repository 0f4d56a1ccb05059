/* Which kind of trace suits the program as it runs now.
 *
 * Inlining traces go into calls and back out, and update few counters, but copy the same blocks many times over. That
 * pays until hot code outgrows the processor's caches and predictors. Compact traces end where another begins. Where
 * calls can be paired, they also take the shape of functions: they step over calls, and count in line at a branch that
 * often goes either way, so that both ways lead straight on.
 *
 * A program starts with compact traces, which cost less to make and to fetch. It gets inlining ones once its calls, or
 * at first its loops, have cost about as much as tracing everything anew would; unless its work is spread over many
 * paths. It keeps them until it has traced too much. Where calls cannot be paired it starts with inlining traces, and
 * never comes back to them. */
#pragma once

#include "engine/jit/state.h"
#include "engine/runtime/archive.h"

/* Comes after code_cache_init. */
void policy_init(void);

void policy_archive(struct archive *archive);

static inline bool policy_pairs_calls(void) {
    return jit.policy.compact && jit.policy.can_pair_calls;
}

bool policy_ticks_in_loops(void);

/* Until fuel first has an end, traces only count it, at a third of the cost. This drops those. */
void policy_test_fuel(void);

/* Each of these may drop all traces. A tick is 65,536 runs of one paired return, or of a loop. */
void policy_note_trace(unsigned instructions);
void policy_note_tick(bool is_of_return);
