/* What other threads do while a region is open, as a pool's workers do. It goes to the `events` of the region's name.
 *
 * That is what they count in their ground banks, since work in a region that they entered themselves has a row already.
 * A peer, which enters the same region itself, is taken to work for itself.
 * One thread cannot move another to a new bank. So before a region opens or closes, the others' ground banks are read,
 * and what each has gained goes to the regions that somebody else held meanwhile.
 *
 * Callers hold the engine's lock. */
#pragma once

#include "engine/core/thread.h"

/* Who keeps a region open. A goroutine's regions stay open while it waits, since it may be waiting for their work. */
enum { HOLDER_NOBODY, HOLDER_PARKED, HOLDER_FIRST_THREAD };

static inline uint32_t holder_of(const struct thread *thread) {
    return HOLDER_FIRST_THREAD + thread->number;
}

/* Comes before a change of holders: of `name`, or of any if that is NONE. The thread itself must be read too unless it
 * is the one that takes or gives up the hold. The lock may be let go meanwhile. */
void other_threads_catch_up(struct thread *thread, uint32_t name, bool itself_too);

/* Whether what the thread does in its ground bank goes to a region that is open. */
bool other_threads_include(const struct thread *thread, uint32_t name);

void other_threads_add_peer(const struct thread *thread, uint32_t name);

void other_threads_change_holder(uint32_t name, uint32_t from, uint32_t to);
