/* The base of the ledger: first rows of its tables of code, which lie in a file of saved translations and are shared
 * with other processes. See contract/saved.h. */
#pragma once

#include "engine/record/ledger.h"
#include "engine/runtime/archive.h"

/* Begins a new file, with the tables as they are now. The caller has lifted the limits. */
/* With a key, it is written straight to the store if there is one. */
void base_begin_saving(struct archive *archive, uint64_t key);

/* Completes it, and hands it to the collector for later processes with that key. */
bool base_end_saving(struct archive *archive, uint64_t key);

/* Opens what the collector has for that key. False if there is nothing. */
bool base_begin_loading(struct archive *archive, uint64_t key);

/* Makes its tables the first rows of the ledger, which has none yet, and adds unused rows to MAPPINGS for them. */
void base_load(const struct archive *archive);

/* Tells the collector that there will be no other request for saved translations. Closes the archive. */
void base_end_loading(const struct archive *archive);

/* Moves the rows that each child has to copy to a new base, once the copies have cost as much as that does. */
void base_before_fork(void);
