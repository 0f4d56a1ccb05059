/* The environment of a repeatable run. */
#pragma once

#include "collect/exact/repeat.h"

/* An stb_ds array of strings, which ends in NULL. Free both. `wanted` is tally's own environment with what a collector
 * has added. The portable world keeps only those additions, and what the command's words need. */
char **environment_make(const struct repeat_options *options, const struct program *program, char *const *wanted);

/* `name` may have a value after it. NULL if it is not set. */
char **environment_find(char **environment, const char *name);
