/* What a miss in the first-level cache costs.
 *
 * Its line comes from a second level that is modelled here, or from the last level or memory as the simulated caches
 * say. A line that was prefetched or is only written costs just its share of the bandwidth. So does a read that can
 * overlap an earlier one, because it is near and does not need that one's result. Any other read is waited for.
 *
 * The second level and the TLB replace what came in first. Neither has sets, except by a line's place in its page:
 * which pages meet in a real cache depends on physical addresses, and is chance. */
#pragma once

#include "engine/tools/cycles/code.h"

enum { PAGE_LINES = 1 << (PAGE_BITS - LINE_BITS), KNOWN_PAGES = 1 << 14, STRIDES = 1 << 9 };

struct known_page {
    uint64_t number; /* plus 1 */
    uint32_t mapped; /* what `mappings` was after it came into the TLB */
    uint8_t last_line;
    uint16_t filled[PAGE_LINES]; /* the same for `fills`, and the second level; 0 for never */
};

struct stride {
    uint64_t line;
    int64_t step;
};

/* The read that was last waited for, while others can still overlap it. */
struct window {
    uint64_t end;   /* in ticks of `issued`; 0 once it is closed */
    uint64_t ready; /* when its line arrives */
    /* The registers that depend on it, as of just before instruction `index` of the block at `trail`. */
    uint64_t trail;
    unsigned index;
    uint64_t dependent[3];
};

struct memory {
    uint64_t misses;
    uint64_t free_at; /* when the next line can arrive */
    uint32_t mappings;
    struct window window;
    uint16_t fills[PAGE_LINES];
    struct stride strides[STRIDES];
    struct known_page pages[KNOWN_PAGES];
};

struct model;

/* Prices what the simulated caches found in a part of the present route, from `finding` on. Returns what follows. */
const struct finding *memory_price(struct model *model, const struct part *part, const struct finding *finding);

/* For the variable steps of a part. */
void memory_price_steps(struct model *model, const struct part *part);

/* A mispredicted branch is taken to have waited for the latest read, and nothing after it can overlap that. */
void memory_settle(struct model *model, const struct part *part, unsigned index);

/* The pages from `first` up to `end` have been given back. */
void memory_forget(struct memory *memory, uint64_t first, uint64_t end);

void memory_start(void);
