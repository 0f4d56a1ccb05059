/* The images that a run's code came from, shared by all its processes, and their rows in the profile. */
#pragma once

#include "contract/protocol.h"
#include "profile/profile.h"
#include "symbols/image.h"
#include "symbols/jit.h"

struct code_image;

/* Starts zeroed but for `profile`. */
struct code_images {
    struct profile *profile;
    struct image_by_identity *files;
    struct code_image *vdso, *jit, *unnamed_jit;
    struct function_by_name *jit_functions;
    struct code_image **open;
    uint64_t uses;
    uint64_t started_ns;   /* of the run, by the clock of file times; 0 if no file is to be copied */
    uint64_t copied_bytes; /* of the open images that are copies */
    bool keep_open;        /* someone holds on to images, so code_images_trim must close none */
    bool own_lines_only;   /* as in exact_options */
    size_t indexed;        /* how many of `files` */
};

/* Opens the mapping's file at the first call, which keeps it readable if it is deleted afterwards. Later calls notice
 * if it has been overwritten. `fd` is the file if the caller has it open, or else -1. */
struct code_image *code_image_of_file(struct code_images *images, const struct counts_mapping *mapping,
                                      const char *path, int fd);
struct code_image *code_image_of_vdso(struct code_images *images, const void *bytes, size_t size);
/* Notices if the file has been overwritten since. Returns why its symbols cannot be used, or NULL. */
const char *code_image_check(struct code_image *image);
/* NULL if the file could not be read. */
struct image *code_image_symbols(const struct code_image *image);
/* Closes the images that were used longest ago, if there are many: each holds memory, and the disk space of a deleted
 * file. They open again when needed. */
void code_images_trim(struct code_images *images);
/* Indexes one more image, while the program runs, to spare the report that time. False if there is none left. */
bool code_images_index_next(struct code_images *images);

/* Each of these finds the function's row in the profile, or adds it. */
uint32_t code_function_row(struct code_images *images, struct code_image *image, const struct function *function);
uint32_t jit_function_row(struct code_images *images, const struct jit_function *function);

/* Tells the profile, whose functions must have their costs, what names it lacks and why. Frees the images. */
void code_images_close(struct code_images *images);
