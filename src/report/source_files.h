/* The text of source lines. */
#pragma once

#include <stdint.h>

/* Starts zeroed but for `folders`. */
struct source_files {
    const char *const *folders; /* stb_ds array: where to look first, by ever shorter ends of a file's path */
    struct source_file *files;
};

/* Without its indentation. NULL if the file cannot be found, or is too short. */
const char *source_files_line(struct source_files *files, const char *path, uint32_t line);
void source_files_free(struct source_files *files);
