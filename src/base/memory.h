/* Allocation that cannot fail (out of memory ends tally with a message), and stb_ds's arrays and hash maps on it. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *block, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

#define STBDS_REALLOC(context, block, size) xrealloc(block, size)
#define STBDS_FREE(context, block) free(block)
#include <stb/stb_ds.h>
