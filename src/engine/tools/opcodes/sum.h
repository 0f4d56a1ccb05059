/* A count that the program keeps in the rows of an array, such as Erlang's reductions. It is read, never computed by
 * running the program's code, which would be counted. Callers hold the engine's lock. */
#pragma once

#include "contract/protocol.h"

/* Takes a HOOK_SUM_ROWS or HOOK_SUM_COUNT. */
void sum_describe(const struct counts_hook *hook);

/* Leaves a NOTE_SUM, if there is such a count and it can be read. */
void sum_record(void);
