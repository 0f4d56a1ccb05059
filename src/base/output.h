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
/* Whether both lead to one regular file, which need not exist yet, or both are "-". */
bool output_collides(const char *path, const char *other);
bool output_open(struct output *output, const char *path, struct error *error);
/* Closes it. If any write failed, an earlier file of that name is untouched. */
bool output_commit(struct output *output, struct error *error);
/* Commits it if its writer succeeded. If not, leaves no new file, and the writer's error as it is. */
bool output_finish(struct output *output, bool is_whole, struct error *error);
