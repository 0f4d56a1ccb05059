/* The relay: a thread of the engine's own that reads full logs for the last tool, on another core, while the program
 * goes on. Batches reach the tool in the same order either way, so no figure depends on whether there is one.
 *
 * The program must never see it. So it runs only beside a program's one thread, and only between two system calls. */
#pragma once

#include "engine/core/batch.h"

/* Has `tool` read a copy of the batch and its `findings` later. False if a relay would not pay. The caller is the only
 * thread, has all signals blocked, and lacks the lock. */
bool relay_take(const struct tool *tool, const struct batch *batch, size_t findings);

/* Returns once all that it took has been read. The caller holds the lock, which is let go meanwhile. */
void relay_wait(void);

/* The same, and the relay's thread is gone. The caller does not hold the lock. */
void relay_stop(struct thread *thread);

/* For a child of sys_clone that has begun with that stack pointer: if it is the relay, this does not return. */
void relay_run_if_at(const void *stack);
