/* The options for simulated caches, as rows of `engine_options`. */
#pragma once

#include "cli/command.h"
#include "collect/exact.h"

option_parser option_cache_level;     /* struct counts_cache */
option_parser option_cache_latencies; /* struct cache_latencies */

#define CACHE_OPTION(name, argument, help, parser, field) \
    { name, 0, argument, help, parser, offsetof(struct exact_options, caches.field) }

#define CACHE_LEVEL_OPTION(name, help, level) \
    CACHE_OPTION(name, "SIZE,WAYS,LINE", help, option_cache_level, levels[level])

/* The hidden ones are Cachegrind's names. */
#define CACHE_OPTION_ROWS                                                                                           \
    CACHE_OPTION("cycles", NULL, "estimate cycles and mispredictions with a model of a processor; implies --cache", \
                 option_flag, cycles),                                                                              \
        CACHE_OPTION("cache", NULL, "simulate caches: hit rates, bytes moved and estimated cycles", option_flag,    \
                     simulated),                                                                                    \
        CACHE_LEVEL_OPTION("cache-i1", "the instruction cache (32K,8,64)", CACHE_I1),                               \
        CACHE_LEVEL_OPTION("cache-d1", "the data cache (32K,8,64)", CACHE_D1),                                      \
        CACHE_LEVEL_OPTION("cache-ll", "the last-level cache (8M,16,64)", CACHE_LL),                                \
        CACHE_LEVEL_OPTION("I1", NULL, CACHE_I1), CACHE_LEVEL_OPTION("D1", NULL, CACHE_D1),                         \
        CACHE_LEVEL_OPTION("LL", NULL, CACHE_LL),                                                                   \
        CACHE_OPTION("cache-latencies", "L1,LL,MEMORY", "cycles for an access that each serves (1,10,100)",         \
                     option_cache_latencies, latencies)
