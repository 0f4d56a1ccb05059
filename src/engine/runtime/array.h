/* Arrays that grow in place, so that pointers to rows stay good and unused room takes no address space. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rows are numbered from 0; this stands for no row. */
#define NONE UINT32_MAX

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* This many bytes past the last row can be read. */
enum { ARRAY_SLACK = 16 };

/* All zero is an empty array. */
struct array {
    void *rows;
    size_t mapped; /* bytes */
    uint32_t count;
    bool is_loaded;        /* it ends in an archive; otherwise it grows into more of the mapping that it ends in */
    bool has_grown;        /* in this process, and so is likely to fill what it gets next */
    bool wants_huge_pages; /* once it is large, for one that is used all over and often */
};

/* An address with 4 GiB of room behind it. */
void *array_next_address(void);

void array_grow(struct array *array, size_t bytes);

/* Appends rows and returns the first. They are zero unless the array has been shortened before. */
static inline void *array_extend(struct array *array, size_t rows, size_t row_size) {
    size_t offset = array->count * row_size;
    size_t needed = offset + rows * row_size + ARRAY_SLACK;
    if (needed > array->mapped) {
        array_grow(array, needed);
    }
    array->count += rows;
    return (char *)array->rows + offset;
}

#define ARRAY_PUSH(array, type) ((type *)array_extend(array, 1, sizeof(type)))
#define ARRAY_AT(array, type, row) ((type *)(array)->rows + (row))

/* Zeroed memory for the life of the process: aligned to 8, and directly after the last that `arena` gave. */
static inline void *arena_allocate(struct array *arena, size_t size) {
    return array_extend(arena, (size + sizeof(uint64_t) - 1) / sizeof(uint64_t), sizeof(uint64_t));
}

/* A hint at where to map that many bytes of the engine's. */
void *pages_next_address(size_t bytes);

/* Zeroed private memory, apart from the program's; the engine fails if there is none. */
void *allocate_pages(size_t bytes);
void free_pages(void *pages, size_t bytes);

/* The same for memory that is mostly left untouched, and so must not get huge pages. */
void *allocate_sparse_pages(size_t bytes);
