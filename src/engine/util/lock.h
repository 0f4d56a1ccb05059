/* The engine's one lock. It guards all state that threads share; translated code never takes it. */
#pragma once

void engine_lock(void);
void engine_unlock(void);
