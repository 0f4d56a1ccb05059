/* The translator: from the program's blocks to code in the cache. It knows a processor only through arch/, and the
 * program's memory only through runtime/guest.h.
 *
 * This is what the folder keeps for the process. All in the folder needs the engine's lock, except where said. */
#pragma once

#include "contract/protocol.h"
#include "engine/arch/builder.h"
#include "engine/runtime/map.h"

/* Traces lie apart from code that runs a few times, so that they pack densely. */
enum stream { STREAM_COLD, STREAM_HOT, STREAM_COUNT };

/* Code is given by its offset from space.base. */
struct code_stream {
    uint32_t start, unused, end;
    struct map chunks_by_zone;
};

struct jit {
    /* block.c */
    struct array blocks;
    struct map blocks_by_address, blocks_by_granule, retired_by_content;
    uint64_t naming_epoch;

    /* code_cache.c */
    struct code_space space;
    size_t size;
    struct code_stream streams[STREAM_COUNT];
    struct array fragments, chunks;
    struct array last_fragments[STREAM_COUNT]; /* for each granule, the last fragment that has a byte in it */
    bool flushing;

    /* link.c */
    struct array users;
    uint32_t dropped; /* about how many fragments can no longer be reached */

    /* saved.c and images.c */
    struct saved {
        uint64_t key;                /* COUNTS_NO_KEY if nothing is to be saved */
        uint32_t fragments, dropped; /* of those that were loaded */
        struct array images, lines;
    } saved;

    /* journal.c */
    struct {
        struct journal *shared; /* NULL before the first fork */
        uint64_t read;
    } journal;

    /* renewal.c */
    struct renewal {
        uint32_t generated, returned; /* blocks since the last one, and about how many of them were there before it */
        struct map samples, earlier_samples;
        bool is_due;
        struct array waiting_calls;
    } renewal;

    /* policy.c */
    struct policy {
        bool can_pair_calls; /* cold code then always does */
        bool compact;
        bool tests_fuel;                     /* in traces; cold code always does */
        uint64_t traced_instructions, ticks; /* since `compact` last changed */
        uint64_t patience;
    } policy;

    /* hooks.c */
    struct hooks {
        struct array all;
        struct map first_by_address, watched_addresses;
        struct tool *takers[HOOK_KIND_COUNT];
        uint32_t wanted;
        struct array prepared; /* for each mapping, whether it has been asked for all wanted kinds */
        struct map watch_keys; /* by block */
    } hooks;
};

extern struct jit jit;

/* The unit in which the program's code and the cache are indexed. */
enum { GRANULE = 1 << 12 };
