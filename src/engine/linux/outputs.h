/* Where system calls write. The kernel does not fault on a guard as the program does: it fails, perhaps half way and
 * with data lost. So guards make way beforehand. */
#pragma once

#include "engine/linux/syscall.h"

/* Comes before a call, without the engine's lock. The call is under way until outputs_done. */
void outputs_make_way(const struct syscall *call);
void outputs_done(struct thread *thread);

/* Whether a call that is under way may write to the page. The caller holds the engine's lock. */
bool outputs_may_reach(uint64_t page);

/* The descriptor that the call writes to, or -1. */
int outputs_descriptor(const struct syscall *call);
