/* The engine's one lock. It guards all state that threads share; translated code never takes it. It is not recursive,
 * and the engine's signal handler takes it only where it has stopped translated code. */
#pragma once

#include "engine/runtime/fail.h"
#include "engine/runtime/state.h"

#include <stddef.h>

/* For when the memory is shared by processes that can be killed one by one. */
struct lock_rescue {
    bool (*holder_is_dead)(uint32_t holder); /* called without the lock */
    void (*repair)(void);                    /* the caller has taken the lock from such a holder */
    void (*clear_away_dead)(void);           /* the caller waits for other threads to get somewhere */
};

bool lock_holder_is_on(const void *stack, size_t size, uint32_t holder);

void engine_lock(void);
void engine_unlock(void);

/* Lets go of the lock for long enough that another thread can take it. */
void engine_yield(void);

#define ASSERT_LOCKED() ASSERT(runtime.lock != 0)
