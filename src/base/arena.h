/* Many small allocations that are freed together. Nothing in an arena ever moves. A zeroed arena is empty. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

struct arena {
    char **chunks;
    char *next;
    size_t left;
};

/* Zeroed, and aligned for any integer or pointer. */
void *arena_allocate(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* A copy of `text`; NULL stays NULL. */
char *arena_text(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3), returns_nonnull));
char *arena_vformat(struct arena *arena, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));
void arena_free(struct arena *arena);
