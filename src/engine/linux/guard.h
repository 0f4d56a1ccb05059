/* Guards: write protection on hot JIT code, so that its traces need not check their bytes.
 *
 * Cold code in memory that can be written checks itself, which is always right but slow. Before a block of it joins a
 * trace, its page is protected in the one view that can write to it. The next write lifts the guard and drops the
 * traces, and each time the page must stay hot for twice as long to earn another. Memory that could change behind a
 * guard's back never gets one. Callers hold the engine's lock. */
#pragma once

#include "engine/runtime/state.h"

/* Whether a range of two pages at most is now guarded. Being `hot` brings a page closer to a guard. */
bool guard_range(struct range range, bool hot);

/* Lifts the guards in a range that is about to be written or remapped. */
void guard_release(struct range range);

/* The same for a range of two pages at most, quickly. */
void guard_release_if_any(uint64_t start, uint64_t end);

/* Lifts those on a file or shared memory whose views are changing; with NONE, on any. */
void guard_release_shared(uint32_t file);

/* A write has faulted: true if that was a guard's doing, and the write should be tried again. */
bool guard_explains_fault(uint64_t address);

/* The kernel may write to this range at any time, and would fail on a guard. */
void guard_forbid(uint64_t start, uint64_t end);

/* The file open as `fd` is about to be changed through that descriptor. */
void guard_forbid_file(int fd);

/* A forked child can write to shared memory, until it calls guard_leave before an exec or exit. */
void guard_before_fork(void);
void guard_after_fork(long result);
void guard_leave(bool leaving);
