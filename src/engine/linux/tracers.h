/* A tracer hears of every signal, and the engine has several of its own: for a full log, a write to guarded code, a
 * dropped trace, a single step, and a fresh signal frame. A process that is traced does without them all, and is
 * slower. Its code stays cold and checks its own bytes. Each block then enters the engine after a number of runs, which
 * is when the log is read, and a signal that could not be delivered where it landed.
 *
 * A tracer that runs under an engine rings its tracee's doorbell. One from outside the run is reported by the
 * collector, and heeded only once the engine needs a signal: the change stops running threads with one. */
#pragma once

#include "engine/core/thread.h"
#include "engine/record/ledger.h"

/* Asks the kernel. Needs no lock. */
bool tracers_are_present(void);

/* The process is traced from now on. The caller holds the engine's lock. */
void tracers_expect(void);

/* Needs no lock. */
static inline bool tracers_are_reported(void) {
    return __atomic_load_n(&ledger.header->tracer, __ATOMIC_RELAXED) == TRACER_ATTACHED;
}

/* The engine has just used a signal of its own, or is about to. The caller holds the engine's lock. */
static inline void tracers_heed_report(void) {
    if (tracers_are_reported()) {
        tracers_expect();
    }
}

/* Whether tracers_catch_up may have something to do. Needs no lock. */
static inline bool tracers_have_news(void) {
    uint32_t report = __atomic_load_n(&ledger.header->tracer, __ATOMIC_RELAXED);
    return runtime.is_traced
               ? report == TRACER_LEFT
               : report == TRACER_ATTACHED || *(const volatile uint8_t *)arch.layout.doorbell == DOORBELL_RUNG;
}

/* Follows a tracer's coming or going. True if that has dropped all code. The caller holds the engine's lock. */
bool tracers_catch_up(struct thread *thread);
