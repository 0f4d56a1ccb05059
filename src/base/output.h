/* Output files that appear whole or not at all, and replace nothing but an earlier output.
 *
 * tally cannot know all that a program and its children read, and `--html ./app input` is an easy slip. So a file that
 * is not empty is replaced only if tally wrote it, as the same kind of output. "-" is standard output; it, devices and
 * pipes are written directly. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* What every file of a kind holds at one place, and other files do not. */
struct output_kind {
    const char *name; /* "a profile" */
    size_t offset;
    const char *mark;
};

struct output {
    FILE *stream;
    const char *keep_earlier; /* may be set to a reason to leave even an earlier output in place */

    /* Private. */
    const char *path;
    const struct output_kind *kind;
    char *target;    /* the path with its links followed; NULL if it is written directly */
    char *temporary; /* NULL while the new file has no name */
};

/* Whether the file could be written now. Changes nothing. */
bool output_check(const char *path, const struct output_kind *kind, struct error *error);
/* Whether both lead to one regular file, which need not exist yet, or both are "-". */
bool output_collides(const char *path, const char *other);
/* Whether it is a stream rather than a file to replace. */
bool output_is_direct(const char *path);

/* For a file, also calls interrupt_defer(). */
bool output_open(struct output *output, const char *path, const struct output_kind *kind, struct error *error);
/* Closes it. If any write failed, an earlier file of that name is untouched. If that file must stay, the new one gets a
 * number after its name, and this fails with a message that gives it. */
bool output_commit(struct output *output, struct error *error);
/* Commits it if its writer succeeded. If not, leaves no new file, and the writer's error as it is. */
bool output_finish(struct output *output, bool is_whole, struct error *error);
