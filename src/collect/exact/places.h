/* Where each address of one counts file lies: in which function of the profile, and which image. */
#pragma once

#include "collect/code_images.h"
#include "collect/exact/file.h"
#include "collect/source_files.h"
#include "symbols/jit.h"

struct place {
    uint64_t from, end;  /* the addresses in the process that share this answer */
    uint64_t bias;       /* from the image's addresses to the process's */
    struct image *lines; /* the image to ask for source lines, or NULL */
    uint32_t mapping;
    uint32_t function;
    struct source_line line; /* of generated code without `lines`, at the address that was asked about */
};

struct places {
    const struct counts_file *file;
    struct code_images *images;
    uint64_t started_ns;
    struct code_image **mappings; /* opened as they are needed */
    struct jit_names *jit;        /* the same */
    struct place *recent;         /* by a hash of the address */
    size_t recent_mask;
    struct place *last;
    struct place jit_place;
    struct source_rows source;
};

/* `started_ns` is when the process started (CLOCK_REALTIME), to tell its perf map from a stale one. */
void places_open(struct places *places, const struct counts_file *file, struct code_images *images,
                 uint64_t started_ns);
/* For an address in that block. The answer is good until the next call. */
const struct place *places_find(struct places *places, uint32_t block, uint64_t address);
/* For an address in a block of generated code. */
struct jit_function places_find_generated(struct places *places, uint32_t block, uint64_t address);
/* The source of an address of the process in that place. */
struct profile_position places_position(struct places *places, const struct place *place, uint64_t address);
void places_close(struct places *places);
