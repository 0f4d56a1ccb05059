/* Moves memory to a file, or maps it back. One function for each owner lists its state, and serves both ways. What is
 * mapped back is private, and costs only the pages that are touched. */
#pragma once

#include "engine/runtime/map.h"

#include <stdbool.h>

struct archive {
    int fd;
    bool is_loading;
    bool has_failed; /* to save; a failure to load ends the engine */
    uint64_t size;   /* of the file so far, in whole pages */
    size_t used;     /* of `values` */
    _Alignas(uint64_t) char values[2048];
};

/* Each takes over `fd`. The file starts with `values`, and so with the first value. */
void archive_begin_saving(struct archive *archive, int fd);
bool archive_begin_loading(struct archive *archive, int fd);

/* Completes the file. False if it is not whole. */
bool archive_end_saving(struct archive *archive);

void archive_value(struct archive *archive, void *value, size_t size);
#define ARCHIVE_VALUE(archive, value) archive_value(archive, &(value), sizeof(value))

/* These must be empty before they are loaded. */
void archive_array(struct archive *archive, struct array *array, size_t row_size);
void archive_map(struct archive *archive, struct map *map);

/* Memory that is mapped already, and stays where it is. It is taken to the end of its last page. */
enum { ARCHIVE_COPY = -1 }; /* in place of a protection: it is read into the memory that is there */
void archive_memory(struct archive *archive, void *start, size_t size, int protection);

/* For those who map it back by themselves: saves bytes, and returns their offset in the file. */
uint64_t archive_bytes(struct archive *archive, const void *bytes, size_t size);
