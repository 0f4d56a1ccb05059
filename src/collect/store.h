/* The folder where translations are kept between runs.
 *
 * It holds code that will run, so it is used only if no one but its owner can write to it, and each entry ends in a
 * checksum. Nothing here can fail: what cannot be read or written is translated again. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct store {
    int fd;         /* of the folder; -1 if there is no store */
    uint64_t limit; /* in bytes */
};

/* As TALLY_TRANSLATIONS and TALLY_TRANSLATIONS_MIB say. False only if one of them makes no sense. */
bool store_open(struct store *store, struct error *error);
void store_close(struct store *store);

/* The entry, open, with more bytes after its own; or -1. */
int store_get(const struct store *store, uint64_t key);

/* A draft for that process to fill, or -1. One that it never hands back goes in a later store_trim. */
int store_begin(const struct store *store, uint64_t key, pid_t writer);
/* Makes the draft, open as `fd`, the entry. Returns it open for reading, even if it could not be kept; or -1. */
int store_finish(const struct store *store, uint64_t key, pid_t writer, int fd);
void store_abandon(const struct store *store, uint64_t key, pid_t writer);

void store_remove(const struct store *store, uint64_t key);

/* Removes the entries that were used longest ago, until the rest are within the limit. */
void store_trim(const struct store *store);

/* For `tally doctor`: where it is and how large, or why there is none. */
bool store_describe(struct error *finding);
