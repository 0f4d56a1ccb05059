/* Makes and reads counts files. The program could write to them, so every row is checked before anyone sees it. */
#pragma once

#include "base/error.h"
#include "collect/exact/bases.h"
#include "contract/file.h"
#include "contract/weights.h"

#include <stddef.h>

/* The first file of a run; -1 on failure. */
int counts_create(const struct counts_settings *settings, const char *path, char *const *environment,
                  struct error *error);
/* Its `failure` always ends in a NUL. */
bool counts_read_header(int fd, struct counts_header *header);
/* False if the file is final. */
bool counts_tell_of_tracer(int fd, uint32_t tracer);

/* A snapshot in which every index and text that a row holds is in range. `header.rows` has the tables' lengths. */
struct counts_file {
    int fd;
    struct counts_header header;
    struct counts_base *base; /* that holds the first rows of some tables, or NULL */
    union {
        struct {
#define X(NAME, type) const type *NAME;
            COUNTS_TABLES(X)
#undef X
        };
        void *tables[TABLE_COUNT];
    };
    uint32_t *bank_places; /* for counts_bank_offset */
    uint32_t mapped;       /* a set of 1 << TABLE_*; the other tables are copies */
    int *chunk_error; /* the errno of a chunk that could not be read, which leaves every sum of this file short; or 0 */
};

/* `fd` stays the caller's, and must stay open. `bases` may be NULL. Of the files that share a base, only one may be
 * open at a time. */
bool counts_open(struct counts_file *file, int fd, struct bases *bases, struct error *error);
void counts_close(struct counts_file *file);

/* The text if it is in range and ends in a NUL; else "". */
const char *counts_string(const struct counts_file *file, struct counts_text text);

static inline const uint8_t *counts_shapes(const struct counts_file *file, const struct counts_block *block) {
    return file->CODE + block->code + block->size;
}

/* Walks the parts of a bank that were ever touched. Start with `bank` set and `first` and `count` zero. False at the
 * end, and after setting `*file->chunk_error`. */
struct counts_chunk {
    uint32_t bank;
    uint32_t first, count; /* `amounts` belong to these rows of COUNTERS */
    uint32_t next_amount;  /* of a deposit */
    uint64_t amounts[2048];
};

bool counts_next_chunk(const struct counts_file *file, struct counts_chunk *chunk);
