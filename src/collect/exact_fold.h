/* Adds counts files to a profile, one after another. */
#pragma once

#include "collect/exact_file.h"
#include "collect/exact_images.h"

struct folder {
    struct profile *profile;
    bool instructions; /* whether to record each instruction's cost */
    struct code_images images;
    struct owner_by_id *processes, *threads;
    uint64_t instructions_so_far;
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
    uint64_t of[EVENT_COUNT];
};

/* Adds `runs` times the events of a block's instructions from `first` up to `end`. */
static inline void add_block_events(uint64_t *cost, const struct counts_file *file, const struct counts_block *block,
                                    unsigned first, unsigned end, uint64_t runs) {
    const uint8_t *shapes = counts_shapes(file, block);
    uint64_t loads = 0;
    uint64_t stores = 0;
    uint64_t prefetches = 0;
    for (unsigned i = first; i < end; i++) {
        loads += (shapes[i] & SHAPE_LOAD) != 0;
        stores += (shapes[i] & SHAPE_STORE) != 0;
        prefetches += (shapes[i] & SHAPE_PREFETCH) != 0;
    }
    cost[EVENT_INSTRUCTIONS] += (end - first) * runs;
    cost[EVENT_LOADS] += loads * runs;
    cost[EVENT_STORES] += stores * runs;
    cost[EVENT_PREFETCHES] += prefetches * runs;
    if (end == block->instructions && end > first) {
        unsigned events = counts_instruction_events(0, block->ending) & ~(1U << EVENT_INSTRUCTIONS);
        for (; events != 0; events &= events - 1) {
            cost[__builtin_ctz(events)] += runs;
        }
    }
}

/* exact_threads.c: divides `total`, the cost of the whole file, among its threads and processes. */
void fold_threads(struct folder *folder, const struct counts_file *file, uint32_t sequence, const struct events *total);
void fold_threads_free(struct folder *folder);
