/* Adds counts files to a profile, one after another. */
#pragma once

#include "collect/code_images.h"
#include "collect/exact/cache.h"
#include "collect/exact/calls.h"
#include "collect/exact/file.h"

struct fold {
    struct profile *profile;
    bool instructions;               /* whether to record each instruction's cost */
    const char *only_in;             /* if set, only the chosen functions are reported, as a region of this name */
    struct chosen_functions *chosen; /* with `only_in` */
    bool is_timed;                   /* with `only_in`: a stopwatch chooses, and regions get no rows */
    struct script_run *script;       /* with --script */
    struct code_images images;
    struct owner_by_id *processes, *threads;
    uint64_t instructions_so_far;
    uint32_t files;
    uint64_t summed_instructions, loose_instructions; /* rows of the profile that are each there once, and later ones */
    struct cache_model caches;
    bool knows_events, has_columns;
    uint8_t peak_heap;            /* the number of that event, or 0 */
    uint8_t columns[EVENT_LIMIT]; /* for each event that a tool added: its place in a cost, or 0 if it has none */
    struct call_fold calls;
};

/* What the collector knows about a file without trusting it. */
struct file_origin {
    uint32_t sequence;    /* files are numbered as they arrive, so a later program of a process has a higher one */
    uint64_t arrived_ns;  /* CLOCK_REALTIME */
    uint64_t renewal;     /* the last that fold_renewal has served, or 0 */
    struct events *banks; /* stb_ds array: what each bank had cost by then */
};

/* Adds the exact events to the profile, which must have none. */
void fold_open(struct fold *fold, struct profile *profile, bool instructions);
/* Adds those of the engine's tools. Comes before the profile has any row. */
void fold_learn_events(struct fold *fold, const struct counts_added_events *added);

/* For a process that is about to use its counters anew; or with --calls, its contexts. */
void fold_renewal(struct fold *fold, const struct counts_file *file, struct file_origin *origin);
/* For one that has ended. Frees what `origin` holds. */
void fold_add(struct fold *fold, const struct counts_file *file, struct file_origin origin);
/* Only its warnings. */
void fold_notes(struct fold *fold, const struct counts_file *file);
/* Comes for each base that a file had, before it is removed and before fold_close. */
void fold_release_base(struct fold *fold, struct counts_base *base);
/* Sums the images and the totals. */
void fold_close(struct fold *fold);

/* The sum of a file's instructions, for the progress line. */
uint64_t counts_instructions(const struct counts_file *file);
/* The file's command line, cut to fit `size` bytes. */
void counts_command(const struct counts_file *file, char *line, size_t size);

/* ---- Between the files that fold ---- */

struct events {
    uint64_t of[EVENT_LIMIT];
};

static inline void add_events(struct events *sum, const uint64_t *amounts) {
    for (int event = 0; event < EVENT_LIMIT; event++) {
        sum->of[event] += amounts[event];
    }
}

/* Adds events to a cost in the profile. */
static inline void fold_charge(const struct fold *fold, uint64_t *cost, const struct events *events) {
    for (int event = 0; event < EVENT_COUNT; event++) {
        cost[event] += events->of[event];
    }
    for (int event = EVENT_COUNT; event < EVENT_LIMIT && fold->has_columns; event++) {
        cost[fold->columns[event]] += fold->columns[event] != 0 ? events->of[event] : 0;
    }
    if (fold->caches.simulated) {
        cache_model_charge(&fold->caches, cost, events->of);
    }
}

/* Whether a bank's counts go to the totals, functions and threads. One that no thread ever started on has none. */
static inline bool fold_reports(const struct fold *fold, const struct counts_bank *bank) {
    return bank->thread != COUNTS_NONE &&
           (fold->only_in == NULL || (counts_bank_flags(bank->region) & BANK_IN_FUNCTION) != 0);
}

/* threads.c */
/* Adds a chunk's events. `*paths` is NULL at first, and the caller frees it. */
void weigh_chunk(struct events *sum, const struct counts_file *file, struct counts_weight **paths,
                 const struct counts_chunk *chunk);
/* Gives the first reported bank what the other reported ones leave of `total`. */
void complete_bank_costs(const struct fold *fold, const struct counts_file *file, struct events *banks,
                         const struct events *total);
void fold_threads(struct fold *fold, const struct counts_file *file, uint32_t sequence, const struct events *banks);
void fold_threads_free(struct fold *fold);

/* regions.c */
void fold_regions(struct fold *fold, const struct counts_file *file, const struct events *banks);
