/* Requests to the collector. Each is a connection of its own, so that the engine keeps no descriptor. */
#pragma once

#include "engine/counts.h"

#include <stdbool.h>

/* Hands over a new counts file. False if the collector is gone or out of reach. */
bool collector_adopt(int fd);

/* Calls `take` for each hook of the `wanted` kinds in a mapping. False if there was no answer. Even with none
 * wanted, the collector gets to open the file while it is still there. */
bool collector_ask_hooks(const struct counts_mapping *mapping, uint32_t wanted, void take(const struct counts_hook *));
