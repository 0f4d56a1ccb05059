/* Names of C++ and Rust functions, which can run to kilobytes, cut down to what tells them apart. */
#pragma once

#include <stddef.h>

/* In bytes. */
enum { USUAL_NAME_WIDTH = 100 };

/* Replaces each name that is longer than `width` with one that has "…" for what is in its innermost brackets, as in
 * `std::vector<…>::push_back(…)`. Names that differ still do afterwards, even if that takes more room:
 * `std::map<…int…>::find(…)`. The names must be from malloc, and may be indented. */
void names_shorten(char **texts, size_t count, size_t width);
/* `std::vector::push_back`. Free it. */
char *name_without_arguments(const char *name) __attribute__((returns_nonnull));
