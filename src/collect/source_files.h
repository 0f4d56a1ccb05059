/* Records which version of each source file the counts belong to. */
#pragma once

#include "profile/profile.h"
#include "symbols/image.h"

/* The row of the line's file. `binary` is the path of what was compiled from it. */
uint32_t source_file_row(struct profile *profile, const struct source_line *line, const char *binary);
