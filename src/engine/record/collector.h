/* Requests to the collector. Each is a connection of its own, so that the engine keeps no descriptor. None
 * needs the engine's lock. */
#pragma once

#include "contract/protocol.h"

/* Hands over a new counts file. False if the collector is gone or out of reach. */
bool collector_adopt(int fd);

/* The saved translations for that key, open; or -1. */
int collector_ask_saved(uint64_t key);

/* Hands over new ones; or with -1, has the old ones forgotten. False if they are not kept. */
bool collector_keep(uint64_t key, int fd);

/* Whether --only-in names that marked region. */
bool collector_chooses_region(const char *name);

/* Hands over an image that is being mapped, since it may be gone by the time of the report. `waits` until the collector
 * has it. */
void collector_show_image(const struct counts_mapping *mapping, const char *path, int fd, bool waits);

/* Calls `take` for each hook of the `wanted` kinds in that row of MAPPINGS. */
void collector_ask_hooks(uint32_t mapping, uint32_t wanted, void take(uint32_t mapping, const struct counts_hook *));

/* Has all counters folded, which must not change meanwhile. If that is done, ledger_renew must follow. */
bool collector_fold(void);
