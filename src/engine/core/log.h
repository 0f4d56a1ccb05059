/* Each thread's log, as the engine keeps it. batch.h has the tools' side.
 *
 * Wherever the engine itself changes a counter of runs, it tells the log. All of this does nothing unless a tool reads
 * the log. Callers hold the engine's lock, except where said. */
#pragma once

#include "engine/core/thread.h"

void log_start_thread(struct thread *thread);

/* The thread ran `done` instructions of the path's last block, and perhaps some iterations of the next. Translated code
 * has stored their values, and the thread's registers are the program's. */
void log_add(struct thread *thread, uint32_t path, unsigned done, bool in_iterations);

/* The engine is about to carry out the one instruction of a path. */
void log_add_emulated(struct thread *thread, uint32_t path);

/* Removes the latest record, which is of a whole path. Its values stay where log_add expects them. */
void log_take_back(struct thread *thread, uint32_t path);

/* Has the tools read the thread's log. */
void log_drain(struct thread *thread);
/* The same, where it is known which block the thread runs next. */
void log_drain_before(struct thread *thread, uint32_t block);
/* The same up to the system call that translated code has come to. There is no relay, and the caller lacks the lock. */
void log_drain_before_syscall(struct thread *thread);

/* Between two records: gives the log of a traced process so much room that it does not fill while code stays cold, and
 * takes that back afterwards. It is read only if `next_block`, which the thread is about to run, is not NONE. */
void log_keep_room(struct thread *thread, uint32_t next_block);

/* The same for all threads of its process. The lock may be let go meanwhile. With `for_good`, the caller keeps the lock
 * to the end, and the other threads stop at their next record, so that none runs on unseen. */
void log_drain_process(const struct thread *thread, bool for_good);

/* Logs are still written while this is off, but nobody reads them. Drain them first. */
void log_set_reading(bool is_on);

/* In a forked child. The log of the thread that forked was drained before. */
void log_forked(void);

/* Whether a write to `address` faulted because of the thread's log. Needs no lock. */
bool log_holds(const struct thread *thread, uint64_t address);

/* Makes room after such a fault, and the record being written for `path` is then at the scratch's `log`. Called in the
 * engine's signal handler with all signals blocked. It lets go of the lock. */
void log_make_room(struct thread *thread, uint32_t path);
