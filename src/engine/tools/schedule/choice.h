/* Who gets the token next, and what happens while no thread can run. */
#pragma once

#include "engine/tools/schedule/schedule.h"

/* How much later than its ticket says a thread goes that may only find that it must go on waiting. */
enum { LAG_OF_DOUBTERS = 100000 };

/* The thread that is to run an errand, have its turn, or try its call again. NULL if there is none. Asking again gives
 * the same answer. */
struct member *choice_next(void);

/* After NULL from that: lets simulated or real time pass. */
void choice_idle(struct thread *thread);
