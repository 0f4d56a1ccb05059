/* The text of source files, which profiles do not hold. Each file is read once. */
#pragma once

#include "base/arena.h"

#include <stdint.h>
#include <time.h>

/* Starts zeroed but for the first two fields. */
struct sources {
    const char **folders;  /* stb_ds array: where else to look, under ever shorter tails of the recorded path */
    time_t profile_time;   /* a file changed after this gets a remark; 0 for no such check */
    const char **problems; /* stb_ds array: a sentence for each file that is missing or changed */
    struct source_file *files;
    struct arena arena;
};

/* Sets `profile_time` from a saved profile. */
void sources_set_profile(struct sources *sources, const char *path);
/* With tabs expanded and no line ending; NULL if there is no such line. Lives as long as `sources`. */
const char *sources_line(struct sources *sources, const char *path, uint32_t line);
void sources_free(struct sources *sources);
