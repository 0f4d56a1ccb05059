/* Adds counts files to a profile, one after another. */
#pragma once

#include "collect/code_images.h"
#include "collect/exact/cache.h"
#include "collect/exact/file.h"

struct folder {
    struct profile *profile;
    bool instructions;   /* whether to record each instruction's cost */
    const char *only_in; /* if set, only the chosen functions are reported, as a region of this name */
    struct code_images images;
    struct owner_by_id *processes, *threads;
    uint64_t instructions_so_far;
    struct cache_model caches;
    bool calls;        /* whether to record calling contexts */
    uint64_t *claimed; /* stb_ds array: for each function, the cost that its contexts have */
};

/* What the collector knows about a file without trusting it. */
struct file_origin {
    uint32_t sequence;   /* files are numbered as they arrive, so a later program of a process has a higher one */
    uint64_t arrived_ns; /* CLOCK_REALTIME */
};

/* Adds the exact events to the profile, which must have none. */
void folder_open(struct folder *folder, struct profile *profile, bool instructions);
void folder_add(struct folder *folder, const struct counts_file *file, struct file_origin origin);
/* Sums the images and the totals. */
void folder_close(struct folder *folder);

/* The sum of a file's instructions, for the progress line. */
uint64_t counts_instructions(const struct counts_file *file);
/* The file's command line, cut to fit `size` bytes. */
void counts_command(const struct counts_file *file, char *line, size_t size);

/* ---- Between the files that fold ---- */

struct events {
    uint64_t of[EVENT_COUNT_WITH_CACHES];
};

static inline void add_events(struct events *sum, const uint64_t *amounts) {
    for (int event = 0; event < EVENT_COUNT_WITH_CACHES; event++) {
        sum->of[event] += amounts[event];
    }
}

/* Adds events to a cost in the profile. */
static inline void folder_charge(const struct folder *folder, uint64_t *cost, const struct events *events) {
    for (int event = 0; event < EVENT_COUNT; event++) {
        cost[event] += events->of[event];
    }
    if (folder->caches.simulated) {
        cache_model_charge(&folder->caches, cost, events->of);
    }
}

/* Whether a bank's counts go to the totals, functions and threads. One that no thread ever started on has none. */
static inline bool folder_reports(const struct folder *folder, const struct counts_bank *bank) {
    return bank->thread != COUNTS_NONE &&
           (folder->only_in == NULL || (counts_bank_flags(bank->region) & BANK_IN_FUNCTION) != 0);
}

/* The events of one run of some instructions. A block has at most 255. */
struct block_events {
    uint8_t of[EVENT_COUNT];
};

/* Of a block's instructions from `first` up to `end`. */
static inline struct block_events block_events(const struct counts_file *file, const struct counts_block *block,
                                               unsigned first, unsigned end) {
    const uint8_t *shapes = counts_shapes(file, block);
    struct block_events events = {0};
    unsigned of_ending = counts_instruction_events(0, end == block->instructions && end > first ? block->ending : 0);
#pragma GCC unroll 16
    for (int event = 0; event < EVENT_COUNT; event++) {
        events.of[event] = of_ending >> event & 1;
    }
    events.of[EVENT_INSTRUCTIONS] = end - first;
    for (unsigned i = first; i < end; i++) {
        events.of[EVENT_LOADS] += (shapes[i] & SHAPE_LOAD) != 0;
        events.of[EVENT_STORES] += (shapes[i] & SHAPE_STORE) != 0;
        events.of[EVENT_PREFETCHES] += (shapes[i] & SHAPE_PREFETCH) != 0;
    }
    return events;
}

static inline void add_runs(uint64_t *cost, struct block_events events, uint64_t runs) {
#pragma GCC unroll 16
    for (int event = 0; event < EVENT_COUNT; event++) {
        cost[event] += events.of[event] * runs;
    }
}

/* Like xcalloc, on huge pages if it is large: faulting small ones in would take longer than the fold itself. */
void *large_table(size_t count, size_t size);

/* threads.c */
struct path_events;
/* Adds a chunk's events. `*paths` is NULL at first, and the caller frees it. */
void weigh_chunk(struct events *sum, const struct counts_file *file, struct path_events **paths,
                 const struct counts_chunk *chunk);
/* Gives the first reported bank what the other reported ones leave of `total`. */
void complete_bank_costs(const struct folder *folder, const struct counts_file *file, struct events *banks,
                         const struct events *total);
void fold_threads(struct folder *folder, const struct counts_file *file, uint32_t sequence, const struct events *banks);
void fold_threads_free(struct folder *folder);

/* regions.c */
void fold_regions(struct folder *folder, const struct counts_file *file, const struct events *banks);
