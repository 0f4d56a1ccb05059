/* The exact collector: runs a command under the engine, and turns the counts of all its processes into a profile. */
#pragma once

#include "base/error.h"
#include "collect/exact/cache.h"
#include "collect/exact/repeat.h"
#include "collect/exact/stopwatch.h"
#include "contract/protocol.h"
#include "contract/settings.h"
#include "profile/profile.h"

struct counts_file;
struct fold;
struct image;
struct places;

/* Lets a collector that builds on this one place hooks and read tables of its own. Any function may be NULL. */
struct exact_extension {
    /* Appends to the stb_ds array `hooks`. Adding `bias` to an address of the image gives the one in the process. The
     * engine is blocked meanwhile. The image lives until exact_collect returns. */
    void (*find_hooks)(void *context, struct image *image, uint64_t bias, uint32_t wanted, struct counts_hook **hooks);
    /* Called for each sound counts file, after its costs are in the profile. See collect/exact/fold.h. */
    void (*fold)(void *context, const struct counts_file *file, struct fold *fold);
    void *context;
    /* Answers REQUEST_DUMP for the file of `places`, which is NULL if it cannot be read. On false the process ends.
     * With this, the profile gets no costs. */
    bool (*dump)(void *context, struct places *places, const struct error *unreadable);
};

/* Zero is the default for each. */
struct exact_options {
    const char *collector;           /* the profile's; "count" by default */
    struct counts_settings settings; /* but for the socket, the token and the caches */
    struct cache_model caches;
    const char **only_in;        /* stb_ds array of patterns: count only these functions and what they call */
    struct stopwatch *stopwatch; /* in place of that, in a repeatable run on a schedule; or NULL */
    struct repeat_options repeat;
    char *const *environment; /* the program's; tally's own by default */
    int streams[3];           /* descriptors to use as the program's stdin, stdout and stderr */
    bool instructions;        /* record the cost, code and source line of each instruction */
    bool own_lines_only;      /* but look for no lines in installed libraries and programs, which takes time */
    bool progress;            /* show a progress line, if stderr is a terminal */
    bool in_place;            /* as in launch_plan. All processes are then followed to their end */
    const char *engine;       /* its path, if it is not the one installed with tally */
    struct exact_extension extension;
};

/* The profile's first events are COUNTS_EVENTS. A program that fails or is killed still gives one; NULL means that it
 * could not be run or counted at all. May be called many times. */
struct profile *exact_collect(char *const *command, const struct exact_options *options, struct error *error);
