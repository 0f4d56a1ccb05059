/* A tracer hears of every signal, and the engine has several of its own: for a full log, a write to guarded code, a
 * dropped trace, a single step, and a fresh signal frame. A process that is traced does without them all, and is
 * slower. Its code stays cold and checks its own bytes. Each block then enters the engine after a number of runs, which
 * is when the log is read, and a signal that could not be delivered where it landed. */
#pragma once

#include "engine/core/thread.h"

/* Asks the kernel. Needs no lock. */
bool tracers_are_present(void);

/* The process is traced from now on. The caller holds the engine's lock. */
void tracers_expect(void);

/* Whether a tracer that runs under an engine has just said that it has attached. Needs no lock. */
static inline bool tracers_have_rung(void) {
    return *(const volatile uint8_t *)arch.layout.doorbell == DOORBELL_RUNG && !runtime.is_traced;
}
