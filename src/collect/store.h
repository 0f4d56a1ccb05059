/* The folder where translations are kept between runs.
 *
 * It holds code that will run, so it is used only if no one but its owner can write to it, and each entry ends in a
 * checksum. Nothing here can fail: what cannot be read or written is translated again. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct store {
    int fd;         /* of the folder; -1 if there is no store */
    uint64_t limit; /* in bytes */
};

/* As TALLY_TRANSLATIONS and TALLY_TRANSLATIONS_MIB say. False only if one of them makes no sense. */
bool store_open(struct store *store, struct error *error);
void store_close(struct store *store);

/* The entry, open, with more bytes after its own; or -1. */
int store_get(const struct store *store, uint64_t key);
void store_put(const struct store *store, uint64_t key, const void *bytes, size_t size);
void store_remove(const struct store *store, uint64_t key);

/* Removes the entries that were used longest ago, until the rest are within the limit. */
void store_trim(const struct store *store);

/* For `tally doctor`: where it is and how large, or why there is none. */
bool store_describe(struct error *finding);
