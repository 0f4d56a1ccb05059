/* The end of threads and processes. Callers hold the engine's lock. */
#pragma once

#include "engine/linux/state.h"

/* Frees all that a thread has, once it has ended or failed to begin. */
void ending_finish_thread(struct thread *thread);

/* The thread's process is about to exit, to exec or, if it stays COUNTS_RUNNING, to die of a signal. Returns whether
 * the memory is that process's own, as a vfork child's is not. The lock may be let go meanwhile. */
bool ending_leave_process(struct thread *thread, enum counts_state state);
