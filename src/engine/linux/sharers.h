/* Processes that share this one's memory, as after vfork. One of them can be killed while the others go on. The
 * engine takes the signals that would do that, and lets them act between two instructions of the program. Only SIGKILL
 * leaves no chance to let go of the engine's lock or to leave the code cache. */
#pragma once

#include "engine/linux/state.h"

/* The thread is about to make one. From now on, a thread that waits for another checks that it is still there. */
void sharers_expect(const struct thread *parent, uint64_t clone_flags);
