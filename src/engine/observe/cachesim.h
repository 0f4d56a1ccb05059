/* Simulated caches: replays each route's instruction fetches and data accesses, and counts misses by instruction.
 *
 * An access is one line that one operand touches. The collector takes each load and each store for one access, so only
 * the difference from that is counted here. */
#pragma once

#include "engine/observe/lru.h"
#include "engine/observe/observer.h"
#include "engine/x86_64/access.h"

/* All that a hit needs. The address is words[base] + words[index] * scale + displacement, where `words` is the whole
 * record. A missing base is the index with one less scale, so every access has this one form. */
struct probe {
    uint64_t displacement;
    uint16_t base, index;
    int16_t scale;
    uint16_t last_offset; /* in its line, at which the access still fits */
};

enum site_counter { SITE_L1_MISSES, SITE_LL_MISSES, SITE_EXTRA_READS, SITE_EXTRA_WRITES, SITE_COUNTERS };

/* Whom to charge for an access. */
struct site {
    uint32_t counters[SITE_COUNTERS]; /* made when first needed; 0 until then, since that is never an amount's */
    uint32_t block;
    uint16_t step;
    uint8_t index;
    uint8_t flags; /* of the access; 0 for a fetch */
};

/* An operand whose addresses no probe can give. */
struct irregular_operand {
    struct site site;
    struct access access;
    struct source base, index, bit, base_after;
};

struct irregular {
    struct irregular_operand operands[MAX_ACCESSES];
    unsigned count;
    struct repeat repeat;
    uint32_t mask, indexes; /* among the record's values */
    bool completed;
};

/* What a probe needs when it does not hit. That of an irregular instruction never does. */
struct probe_detail {
    struct site site;
    struct irregular *irregular;
};

/* The details follow the probes, so that hits do not drag them through the host's caches. */
struct probes {
    uint64_t count;
    struct probe rows[];
};

static inline struct probe_detail *probe_detail(const struct probes *probes, const struct probe *probe) {
    return (struct probe_detail *)&probes->rows[probes->count] + (probe - probes->rows);
}

void cachesim_wants(const struct instruction *instruction, struct wants *wants);
const void *cachesim_prepare(const struct route *route);
