/* Fuel: an exact, running count of a thread's instructions, and a way to stop the thread after so many. It is on only
 * if a tool has `refuel`.
 *
 * The thread stops after the first checkpoint that it completes with no fuel left. A checkpoint is an indirect branch,
 * or a direct one that does not lead forward, so every loop has one. The place thus depends on the program alone, and
 * not on how its code has been translated.
 *
 * Each fragment adds the length of its path to the scratch's `fuel` where it counts the path. One that holds a
 * checkpoint has a test before it, and goes on only if the fuel outlasts any path. Otherwise the engine takes the
 * thread on in steps: a block at a time, through translations that are never linked.
 *
 * Each function acts for the calling thread, and needs no lock. */
#pragma once

#include "engine/core/state.h"
#include "engine/record/path.h"

#define FUEL_ENDLESS (INT64_C(1) << 60)

/* What is left when the scratch's `fuel`, which rises, reaches 0. */
enum { FUEL_RESERVE = MAX_PATH_INSTRUCTIONS };

/* All instructions that the thread has completed. */
static inline uint64_t fuel_used(const struct thread *thread) {
    return thread->fuel.used_at_reserve + thread->scratch->fuel;
}

/* It is negative between the end of the fuel and the next checkpoint. */
static inline int64_t fuel_left(const struct thread *thread) {
    return FUEL_RESERVE - thread->scratch->fuel;
}

static inline void fuel_set(struct thread *thread, int64_t instructions) {
    uint64_t used = fuel_used(thread);
    thread->scratch->fuel = FUEL_RESERVE - instructions;
    thread->fuel.used_at_reserve = used - thread->scratch->fuel;
}

static inline bool fuel_has_end(const struct thread *thread) {
    return core.uses_fuel && fuel_left(thread) < FUEL_ENDLESS / 2;
}

/* Whether the thread must go on in steps. A block that counts at its very start makes its test after that. */
static inline bool fuel_is_low(const struct thread *thread) {
    return core.uses_fuel && fuel_left(thread) <= FUEL_RESERVE + MAX_BLOCK_INSTRUCTIONS;
}

static inline bool is_checkpoint(const struct instruction *last) {
    return form_is_indirect(&last->form) ||
           (last->form.kind >= FORM_JUMP && last->form.kind <= FORM_CALL && instruction_target(last) <= last->address);
}

/* The fuel that a whole path takes; 0 if fuel is off, or for NONE. */
static inline uint32_t fuel_of_path(uint32_t path) {
    uint32_t instructions = 0;
    for (; core.uses_fuel && path != NONE; path = path_row(path)->parent) {
        instructions += block_row(path_row(path)->block)->instructions;
    }
    return instructions;
}
