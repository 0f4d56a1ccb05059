/* Records where code stands in the source, and which version of each file the counts belong to. */
#pragma once

#include "profile/profile.h"
#include "symbols/image.h"

/* The row of the line's file. `binary` is the path of what was compiled from it. */
uint32_t source_file_row(struct profile *profile, const struct source_line *line, const char *binary);

/* Starts zeroed but for `profile`. It remembers strings by their address, so free it before any image is closed. */
struct source_rows {
    struct profile *profile;
    struct row_by_address *files, *symbols;
    const char *last_file;
    uint32_t last_row;
};

/* The line of an address, with its chain of inlined calls. An image serves one profile only. */
struct profile_position source_position(struct source_rows *rows, struct image *image, uint64_t address);
/* Of a line of generated code. */
struct profile_position source_position_of_line(struct source_rows *rows, const struct source_line *line);
void source_rows_free(struct source_rows *rows);
