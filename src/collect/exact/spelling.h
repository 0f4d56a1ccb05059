/* Which symbols a pattern of --only-in stands for. */
#pragma once

#include <stdbool.h>

struct spelling {
    const char *pattern; /* the caller's */
    char *word;          /* which every matching symbol holds even while mangled; empty if none is known */
    char **globs;        /* stb_ds array */
};

struct spelling spelling_of(const char *pattern);
bool spelling_matches(const struct spelling *spelling, const char *symbol);
void spelling_free(struct spelling *spelling);
