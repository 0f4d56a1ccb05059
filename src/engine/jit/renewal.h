/* Renewal: a program that keeps generating code would fill the tables with blocks that are gone. So now and then the
 * collector folds all counters, and the engine forgets all code and numbers it afresh. */
#pragma once

#include "engine/jit/state.h"

/* For each new block of generated code, with a hash of its address and bytes. May ask for a flush of the code cache. */
void renewal_note_block(uint64_t content);

/* Comes in a flush, once no thread is in the cache. Does nothing unless a renewal is due. */
void renewal_run(void);
