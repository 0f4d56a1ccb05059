/* Allocation that cannot fail (out of memory ends tally with a message), and stb_ds's arrays and hash maps on it. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
/* Like xcalloc, on huge pages if it is large: faulting small ones in would take longer than filling the table. */
void *large_table(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *block, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *xvformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0), returns_nonnull));
/* open_memstream(): close it, then free `text`. */
FILE *xmemstream(char **text, size_t *size) __attribute__((returns_nonnull));

/* Sorts an stb_ds array, which is NULL while empty: qsort must not be given that. */
#define arrsort(array, compare) ((array) != NULL ? qsort(array, arrlenu(array), sizeof *(array), compare) : (void)0)
/* Empties one and keeps its room. */
#define arrclear(array) ((array) != NULL ? (void)(stbds_header(array)->length = 0) : (void)0)
/* Adding 0 to a null pointer is undefined. */
#define arrend(array) ((array) != NULL ? (array) + arrlen(array) : (array))
/* Two indexes as one key of a map. */
#define PAIR_KEY(first, second) ((uint64_t)(first) << 32 | (second))
/* -1, 0 or 1, for comparison functions. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define STBDS_REALLOC(context, block, size) xrealloc(block, size)
#define STBDS_FREE(context, block) free(block)
#include <stb/stb_ds.h>
