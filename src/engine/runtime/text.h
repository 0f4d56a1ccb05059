/* Short texts, such as paths, built without libc. What does not fit is cut off. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    size_t length;
    char bytes[PATH_MAX]; /* always ends in a NUL */
};

/* Each returns text->bytes. */
const char *text_set(struct text *text, const char *string);
const char *text_add(struct text *text, const char *string);
const char *text_add_number(struct text *text, uint64_t number);

/* Each takes one call, as suits the kernel's own files and those in memory. The text is empty if reading fails. */
const char *text_read(struct text *text, int fd);
void text_write(const struct text *text, int fd);

bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
const char *last_component(const char *path);

/* Reads digits of base 10 or 16 and moves *cursor past them. */
uint64_t parse_number(const char **cursor, unsigned base);
