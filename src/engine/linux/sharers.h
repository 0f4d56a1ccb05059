/* Processes that share this one's memory, as after vfork. One of them can be killed while the others go on, with no
 * chance to let go of the engine's lock or to leave the code cache. */
#pragma once

#include "engine/linux/state.h"

/* From now on, a thread that waits for another checks that it is still there. */
void sharers_expect(void);
