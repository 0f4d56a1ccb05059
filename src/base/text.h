/* Text that came from outside: symbols, paths and commands, which may hold any bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TEXT_REPLACEMENT "\xef\xbf\xbd"

enum { TEXT_INVALID = 0x110000, COUNT_TEXT_SIZE = 32 };

/* Returns the next code point and steps over it; or TEXT_INVALID, and steps over one byte. */
uint32_t text_next(const char **text);
/* A copy in which control characters and invalid UTF-8 are spelt \xNN, so that it is one harmless line. Free it. */
char *text_printable(const char *text) __attribute__((returns_nonnull));
/* Terminal cells that a code point, or a printable text, takes. */
int text_point_width(uint32_t point);
size_t text_width(const char *text);

/* The words as one line, quoted where a shell would need it. Free it. */
char *text_shell_line(const char *const *words, size_t count) __attribute__((returns_nonnull));
/* Adds an item to a list such as "a, b", which starts as NULL. Free it. */
void text_append_item(char **list, const char *item);
/* Cuts the white space off both ends, in place. */
char *text_trim(char *text);
/* What follows the last slash. */
const char *text_file_name(const char *path);
/* "1,234,567", somewhere in `buffer`. */
char *text_count(uint64_t count, char buffer[COUNT_TEXT_SIZE]);
