/* What the fold has learnt about the blocks of a base, so that each of the processes that share it costs little: which
 * function a block lies in, and how many of its runs have yet to be entered instruction by instruction. */
#pragma once

#include "collect/exact/file.h"

struct memo {
    uint32_t files;                  /* that have used the base */
    uint32_t blocks;                 /* how many the next two have */
    uint32_t *functions;             /* 1 + the row of the function that holds the whole block; or 0 */
    uint64_t *runs;                  /* that the functions have, and their instructions do not */
    struct counts_mapping *mappings; /* as those files had them */
    char *text;                      /* stb_ds array of their paths */
};

/* Whether the file took the base's code from the same images as those before it. */
bool memo_fits(const struct memo *memo, const struct counts_file *file);

/* The memo of the file's base, which must fit. NULL if the file is the first to use it, and so may be the only one. */
struct memo *memo_join(const struct counts_file *file);

/* A file that has only the base's code, and the memo's mappings. It needs no closing. */
struct counts_file memo_as_file(const struct counts_base *base);

void memo_free(struct counts_base *base);
