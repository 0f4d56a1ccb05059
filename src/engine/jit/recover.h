/* From a place in translated code back to the program: its registers, its next instruction, and counts that cover
 * exactly the instructions it has completed. This runs in the engine's signal handler too. */
#pragma once

#include "engine/core/thread.h"
#include "engine/jit/code_cache.h"

enum recovery {
    RECOVERED,
    RECOVERED_IN_CHECK,     /* the same, in a comparison of the program's code bytes */
    RECOVERED_AT_OWN_STORE, /* the same, at a store that the program would not have made */
    RECOVERED_AT_POISON,    /* the same, in code that has been dropped */
    NEEDS_STEP,             /* nothing changed: try again after the next host instruction */
    NEEDS_ENGINE,           /* nothing changed: the thread is in the engine, or bound to get there */
};

/* The thread's registers are the host's at `address`. After a fault there is no stepping on, and none is needed.
 * Sets *block_found to the block that the thread was in, if any. */
enum recovery recover(struct thread *thread, uint64_t address, bool faulted, uint32_t *block_found);

/* Makes a thread that is still in a dropped fragment of a trace fault before it starts another block. It may have been
 * preempted there, and go on to learn that the block has changed, by taking a lock for one. */
void recover_poison(const struct fragment *fragment);

/* Whether recover might do something at `address`. Needs no lock. */
bool recover_covers(uint64_t address);

/* Takes back the thread's latest system call, which is to be made again. */
void recover_before_syscall(struct thread *thread);
