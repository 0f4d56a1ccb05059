/* Each thread's log of the paths that it ran, as the rest of the engine sees it. See observer.h.
 *
 * Wherever the engine itself changes a counter of runs, it tells the log. All of this does nothing unless an observer
 * is on. Callers hold the engine's lock, except where noted. */
#pragma once

#include "engine/observe/observer.h"

enum { MAX_OBSERVERS = 4 };

/* Those that are on, in the order in which they read a batch. */
extern struct observers {
    struct observer *active[MAX_OBSERVERS];
    unsigned count;
} observers;

/* Starts the observers that the settings ask for. */
void log_init(void);

/* Comes after thread_start, for a new thread. */
void log_start_thread(struct thread *thread);

/* The thread ran `done` instructions of the path's last block, and perhaps part of a `rep` after them. Translated code
 * has stored their values, and the thread's registers are the program's. */
void log_add(struct thread *thread, uint32_t path, unsigned done, bool in_rep);

/* The engine is about to carry out the one instruction of a path. */
void log_add_emulated(struct thread *thread, uint32_t path);

/* Removes the latest record, which is of a whole path. Its values stay where log_add expects them. */
void log_take_back(struct thread *thread, uint32_t path);

/* Has the observers read the thread's log. */
void log_drain(struct thread *thread);

/* The same, and then tells them. */
void log_announce(struct thread *thread, enum happening happening);

/* The caller does not hold the lock. */
void log_before_sigreturn(struct thread *thread);

/* In the child. The log was drained before the fork. */
void log_forked(struct thread *thread);

/* Has the logs of all the process's threads read. The lock may be let go meanwhile. */
void log_drain_process(const struct thread *thread);

/* The same, and then tells the observers. With `for_good`, the caller keeps the lock to the end, and the other threads
 * stop at their next record, so that none runs on unobserved. */
void log_end_process(struct thread *thread, bool for_good);

/* Whether a write to `address` faulted because of the thread's log. If so, makes room, and the record being written
 * is then at the bank's `log`. The caller does not hold the lock. */
bool log_make_room(struct thread *thread, uint64_t address);
