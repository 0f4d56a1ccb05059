/* Output files that appear whole or not at all.
 *
 * A regular file is written under another name and renamed into place. "-" is standard output; it, devices and pipes
 * are written directly. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct output {
    FILE *stream;
    const char *path;
    char *target, *temporary;
};

/* Whether output_open() would work now. Changes nothing. */
bool output_check(const char *path, struct error *error);
bool output_open(struct output *output, const char *path, struct error *error);
/* Closes it. If any write failed, an earlier file of that name is untouched. */
bool output_commit(struct output *output, struct error *error);
/* Closes it, and leaves no new file. */
void output_abandon(struct output *output);
