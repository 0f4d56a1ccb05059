/* Simulated caches: replays each route's instruction fetches and data accesses, and counts misses by instruction.
 *
 * An access is one line that one operand touches. The collector takes each load and each store for one access, so only
 * the difference from that is counted here. */
#pragma once

#include "engine/core/batch.h"
#include "engine/tools/cache/lru.h"

enum site_counter { SITE_L1_MISSES, SITE_LL_MISSES, SITE_EXTRA_READS, SITE_EXTRA_WRITES, SITE_COUNTERS };

/* Whom to charge for an access. */
struct site {
    uint32_t counters[SITE_COUNTERS]; /* made when first needed; 0 until then, since that is never an amount's */
    uint32_t block;
    uint16_t step;
    uint8_t index;
    uint8_t flags; /* of the access; 0 for a fetch */
};

/* An operand whose addresses no test can give. */
struct irregular_operand {
    struct site site;
    struct access access;
    struct source base, index, bit, base_after;
};

struct irregular {
    struct irregular_operand operands[MAX_ACCESSES];
    unsigned count;
    struct iterations iterations;
    uint32_t mask, indexes; /* among the record's values */
    bool completed;
};

/* What a test needs when it does not hit. */
struct test_detail {
    union {
        struct site site;
        struct irregular *irregular;
    };
    uint16_t last_offset; /* as in its test */
    int8_t stride;        /* of a run, in its last access's detail. The details of the others come just before */
    uint8_t skipped;      /* how many those are */
};

enum { RUN_STRIDE = 8 };

extern struct caches {
    unsigned first_event; /* the number of CACHE_EXTRA_READS; see enum counts_cache_event */
    bool keeps_fetches;   /* to itself, as only the cost model follows, which has its own cache of code */
    struct array code;    /* of the tests */
    struct draft *draft;  /* prepare.c */
} caches;

void cache_wants(const struct instruction *instruction, struct wants *wants);
const void *cache_prepare(const struct route *route);
