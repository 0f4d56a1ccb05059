/* Contexts that another tool holds, to charge them later; see struct held_context. They outlast pruning. Callers hold
 * the engine's lock. */
#pragma once

#include "engine/tools/calls/contexts.h"

struct held_context *held_find(struct tree *tree, uint32_t context);

/* Around a pruning. The first takes the levels out of the table, so that they are not folded. The second puts them
 * back, in the new table unless `pruning` is NULL. */
void held_lift(void);
void held_restore(const struct pruning *pruning);

/* In a forked child. */
void held_forget(void);
