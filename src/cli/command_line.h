/* Commands that are each given as one line of text. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct command_line {
    char *text;
    char **arguments; /* an stb_ds array that ends in NULL */
};

/* Splits each text into words, as the caller's shell would. If one needs a shell, all get one, so that it is not what
 * they differ in. The stb_ds array `lines` comes with the texts alone. */
bool command_lines_split(struct command_line *lines, struct arena *arena, struct error *error);

/* Appends to the stb_ds array `names` those of HOME, PATH, LANG and TZ that a shell would expand in the line. */
void command_line_list_expanded(const struct command_line *line, const char ***names);
