/* The engine's one lock. It guards all state that threads share; translated code never takes it. It is not recursive,
 * and the engine's signal handler takes it only where it has stopped translated code. */
#pragma once

#include "engine/runtime/fail.h"
#include "engine/runtime/state.h"

void engine_lock(void);
void engine_unlock(void);

/* Lets go of the lock for long enough that another thread can take it. */
void engine_yield(void);

#define ASSERT_LOCKED() ASSERT(runtime.lock != 0)
