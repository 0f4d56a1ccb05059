/* Requests to the collector. Each is a connection of its own, so that the engine keeps no descriptor. None
 * needs the engine's lock. */
#pragma once

#include "contract/file.h"
#include "contract/protocol.h"

#include <stdbool.h>

/* Hands over a new counts file. False if the collector is gone or out of reach. */
bool collector_adopt(int fd);

/* For REQUEST_SAVED, REQUEST_DRAFT or REQUEST_ENGINE. Returns a descriptor, or -1. */
int collector_ask_file(enum counts_request_kind kind, uint64_t key);

/* Hands over new ones; or with -1, has the old ones forgotten. False if they are not kept. */
bool collector_keep(uint64_t key, int fd);

/* Whether --only-in names that marked region. */
bool collector_chooses_region(const char *name);

/* Waits until the dump with that key has been written. Returns the reply, or -1 if the collector is out of reach. */
int collector_dump(uint64_t key);

/* Hands over an image that is being mapped, since it may be gone by the time of the report. `waits` until the collector
 * has it. */
void collector_show_image(const struct counts_mapping *mapping, const char *path, int fd, bool waits);

/* Returns the file, open; or -1. */
int collector_ask_program(uint64_t device, uint64_t inode);

/* Calls `take` for each hook of the `wanted` kinds in that row of MAPPINGS. */
void collector_ask_hooks(uint32_t mapping, uint32_t wanted, void take(uint32_t mapping, const struct counts_hook *));

/* Has all contexts folded, or without those all counters. They must not change meanwhile, and are then to be emptied.
 */
bool collector_fold(void);

/* ---- Lifelines ----
 *
 * The collector's sockets cannot be reached from another network namespace. So a process that may be about to lose them
 * connects to each, and from then on passes new connections through those. They are the only descriptors that the
 * engine keeps. Threads may have separate tables of descriptors, so one is checked by its inode at each use. */

/* Returns whether there were none. */
bool collector_tie_lifelines(void);
void collector_cut_lifelines(void);

/* The descriptor, or -1. */
int collector_lifeline(int socket);
bool collector_is_lifeline(int fd);

/* If `fd` is one, gives it another number. */
void collector_move_lifeline(int fd);

/* Whether the next exec keeps them open. */
void collector_keep_lifelines(bool keep);

/* After that exec. Returns whether there are any. */
bool collector_inherit_lifelines(const struct counts_lifeline *lifelines);
