/* Sites: the addresses that samples hit or passed through, each resolved once, with their counts and stacks. */
#pragma once

#include "collect/code_images.h"

#include <sys/types.h>

/* A JIT names its code in files that are only complete at the end, so its sites wait until then for their function. */
struct jit_source {
    pid_t pid;
    uint64_t started_ns;                /* by CLOCK_REALTIME */
    struct jit_source *parent;          /* of a fork, which has its parent's code */
    const char *dump_path;              /* its jitdump, or NULL */
    uint64_t dump_size, checked, grown; /* when it was last looked at, and last found larger */
    struct jit_names *names;
};

struct site {
    uint32_t function; /* its row; PROFILE_NONE for JIT code, until the end */
    uint32_t index;
    struct code_image *image;
    struct jit_source *jit;
    struct source_line jit_line; /* by a jitdump, at the end */
    uint64_t address;            /* the image's own; for JIT code and the kernel, as it ran */
    uint64_t time;               /* when it was first seen */
    uint64_t *cost;
    Dwarf_Frame *frame;
    bool frame_sought;
};

/* Starts zeroed but for `images.profile`. */
struct sites {
    struct code_images images;
    struct site_by_key *by_key;
    struct stack_node *nodes;
    struct frames_by_image *frames;
    struct kernel_symbols *kernel;
    struct site *unknown, *truncated;
};

struct site *site_in_file(struct sites *sites, struct code_image *image, uint64_t offset);
struct site *site_in_jit(struct sites *sites, struct jit_source *source, uint64_t address, uint64_t time);
struct site *site_in_kernel(struct sites *sites, uint64_t address);
/* For an address in no known mapping, and for the root of a stack that could not be followed to its end. */
struct site *site_unknown(struct sites *sites);
struct site *site_truncated(struct sites *sites);

/* How to find the caller from there; NULL if the image does not say. */
Dwarf_Frame *site_frame(struct sites *sites, struct site *site);

void sites_count(struct sites *sites, struct site *site, uint32_t event);
/* `stack` is an stb_ds array, innermost first. */
void sites_count_stack(struct sites *sites, struct site *const *stack, uint32_t event);

/* Gives the profile its functions' costs, its contexts and, if wanted, its instructions. Frees the sites. */
void sites_finish(struct sites *sites, bool instructions);
