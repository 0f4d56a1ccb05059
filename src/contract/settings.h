/* What the collector asks of the engine. */
#pragma once

#include "contract/cache.h"
#include "contract/callgrind.h"
#include "contract/repeat.h"
#include "contract/script.h"

/* Passed on unchanged to every child. Zero is the default for each option. */
struct counts_settings {
    char socket[64]; /* the collector's abstract socket name, without the leading NUL; ends in a NUL */
    uint8_t token[16];
    uint64_t started_ns;        /* by the clock of file times */
    char tools[64];             /* names of tools that need no other setting, each followed by a comma */
    uint32_t skip_children;     /* count the first process alone, through its execs */
    uint32_t only_in_functions; /* ask for HOOK_CHOSEN_FUNCTION, and count those with all they call apart */
    uint32_t only_in_regions;   /* with that: ask by REQUEST_REGION which marked regions count as such functions */
    uint32_t stopwatch;         /* with that: count apart what a harness times; see stopwatch.h */
    uint32_t opcodes;           /* fill the SLICES table */
    uint32_t max_contexts;      /* 0 if calls are not followed */
    uint32_t call_sites;        /* calls from different instructions lead to different contexts */
    uint32_t trace_threshold;   /* for tests: runs of a branch before it heads a trace, a power of two up to 256 */
    uint32_t cache_kib;         /* for tests: the size of the code cache */
    uint32_t large_program;     /* for tests: how many instructions are traced before the program counts as large */
    uint32_t renewal_blocks;    /* how many generated blocks lead to a renewal */
    uint32_t has_store;         /* translations outlive the run */
    uint32_t cycles;            /* run the cost model, which needs `caches` */
    uint32_t allocations;
    struct counts_cache caches[CACHE_LEVELS]; /* all zero if none are simulated */
    struct counts_repeat repeat;
    struct counts_callgrind callgrind;
    struct counts_script_settings script;
};
