/* The engine's main loop: deals with whatever made translated code stop, and finds the code to go on with. */
#pragma once

#include "engine/thread.h"

/* Goes on at the program's `pc`. */
_Noreturn void dispatch(struct thread *thread);

/* Called by switch_enter, with the reason in SLOT_EXIT. It returns, where jumping to switch_resume would leave the
 * processor's stack of returns out of step with the program. */
void dispatch_exit(struct thread *thread);
