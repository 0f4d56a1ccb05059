/* Runs the programs that are not counted: builds, set-up commands and git. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <stddef.h>

struct bare {
    const char *const *words; /* ends in NULL */
    const char *folder;       /* or NULL for tally's */
    const char **env;         /* stb_ds array of NAME=VALUE, to add to tally's */
    /* If set, gets the standard output, which the caller frees; the standard error then goes into the message of a
     * failure. If not, both go to tally's standard error. */
    char **output;
    size_t *output_size; /* may be NULL */
    bool shows_errors;   /* although there is an `output` */
};

/* Fails unless it exits with 0. A signal that ends tally ends it too. */
bool bare_run(const struct bare *bare, struct error *error);
/* A line for `sh`, which stops at the first command that fails. */
bool bare_run_line(const char *line, const char *folder, const char **env, struct error *error);
/* Runs git with these arguments, up to a NULL. Returns its output without the last newline, or NULL if it failed. */
char *bare_git(struct arena *arena, const char *folder, struct error *error, ...) __attribute__((sentinel));
