/* A private temporary folder. While there is one, signals are deferred, so that it is not left behind. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Starts zeroed. */
struct scratch {
    const char *folder; /* absolute, with no links in it */
    struct arena arena;
};

bool scratch_open(struct scratch *scratch, struct error *error);
/* The path of a name in it, which lives until it is closed. */
const char *scratch_path(struct scratch *scratch, const char *name) __attribute__((returns_nonnull));
/* A descriptor of a new file in it that has no name, or -1. */
int scratch_file(const struct scratch *scratch, struct error *error);
/* Removes it, with all that it holds. */
void scratch_close(struct scratch *scratch);

/* All of an open file, with a zero byte after it. Free it. `size` may be NULL. */
char *file_contents(int fd, size_t *size) __attribute__((returns_nonnull));
