#pragma once

#include "contract/file.h"

#include <stdbool.h>

/* Comes before a call that may put the collector's sockets out of reach. Returns whether the lifelines are new. The
 * caller does not hold the engine's lock. */
bool lifelines_tie(void);

/* Takes over those that were kept through an exec. */
void lifelines_inherit(const struct counts_lifeline *lifelines);

/* Takes them out of what getdents64 has read from a folder. Returns the size of the rest. */
long lifelines_hide(int folder, char *entries, long size);
