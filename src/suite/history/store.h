/* A history: a folder with a file for each record. A file appears whole under a name of its own and never changes, so
 * jobs need no lock, and two copies of the folder are joined by copying one into the other. */
#pragma once

#include "suite/history/record.h"

#define HISTORY_FOLDER ".tally-history"

/* Starts zeroed. Lists are stb_ds arrays. */
struct history {
    struct record *records; /* oldest commit first; those of one commit in the order that they were added */
    const char **warnings;
    size_t commits_elsewhere; /* left out, as they do not lead to HEAD */
    struct arena arena;
};

/* `revision` is NULL for the commit that the results were made at. */
bool history_add(const char *folder, const struct results *results, const char *revision, struct error *error);
/* Reads the records of the last so many commits. A damaged one is left out with a warning. Free it even on failure. */
bool history_load(struct history *history, const char *folder, uint64_t commits, struct error *error);
void history_free(struct history *history);
