/* The images that saved translations were made from, and the proof that the program has the same code again.
 *
 * A saved image is dormant until the program maps code over its addresses. If that has the same bytes wherever a block
 * was read, the blocks are in use from then on; if not, they are dropped. Nothing else about the file matters. No
 * branch leads into a dormant image meanwhile, since there is no code there for the program to find. */
#pragma once

#include "engine/jit/state.h"
#include "engine/runtime/archive.h"
#include "engine/runtime/state.h"

/* Memory that the program can execute. */
struct new_code {
    struct range range;
    uint64_t base;       /* as in a row of MAPPINGS */
    uint32_t mapping;    /* the row that its file has there, or NONE */
    uint64_t steady_end; /* up to here it comes from a file, can be read, and changes only by a system call */
};

/* Whether it differs from a dormant image that it overlaps. Needs only what images_archive loads. */
bool images_differ(const struct new_code *code);

/* Comes before any of it runs. Returns its row of MAPPINGS, or NONE. The caller fills in one that is new to it. */
uint32_t images_claim(const struct new_code *code);

/* Whether a later process could use the block. */
bool images_can_keep(uint32_t block);

/* Before saving: drops the blocks that it could not, and describes the code of the others. */
void images_describe(void);

void images_archive(struct archive *archive);
