/* Mapping memory for the program. Callers hold the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"

/* Carries out an mmap, and follows it in the memory map. */
syscall_filter memory_map;

/* Comes before any change to a range. The caller holds the engine's lock, as for the rest. */
void memory_prepare(uint64_t start, uint64_t end);

/* Has the kernel make a change. The lock is let go meanwhile if `changes_may_wait`. */
long memory_change(const struct syscall *call);

/* In a forked child: follows what madvise has kept from it. */
void advice_forked(void);
