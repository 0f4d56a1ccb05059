/* The text of source files, which profiles do not hold. Each file is read once.
 *
 * Counts beside the wrong text are worse than counts beside none, so a file that has changed is left out. Where there
 * is no hash to tell by, the file at the recorded path is trusted if it is no newer than `made`, and one in a folder
 * that the user named is trusted on the user's word. */
#pragma once

#include "profile/profile.h"

#include <time.h>

/* Starts zeroed but for `folders`. */
struct sources {
    const char **folders;  /* stb_ds array: where else to look, under ever shorter tails of the recorded path */
    const char **problems; /* stb_ds array: a sentence for each file that is missing or changed */
    const char *origin;    /* the profile or binary that names the files; NULL for a run that has just ended */
    struct timespec made;  /* when that was written */
    struct source_file *files;
    struct arena arena;
};

/* Sets `origin` and `made`. */
void sources_set_profile(struct sources *sources, const char *path);
/* With tabs expanded and no line ending; NULL if there is no such line. Lives as long as `sources`. */
const char *sources_line(struct sources *sources, const struct profile_file *file, uint32_t line);
/* The file's entry in `problems`, or NULL. */
const char *sources_problem(struct sources *sources, const struct profile_file *file);
void sources_free(struct sources *sources);
