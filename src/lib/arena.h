/* The arena: the memory that holds a process's probes, which `tally probes` maps from outside.
 *
 * It has a table of names and one cell for each pair of thread and probe. A cell has one writer, so every update is a
 * plain load and store; they are relaxed atomics only because others read meanwhile. A reader trusts nothing in it. */
#pragma once

#include <tally/probe.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define TALLY_ARENA_FILE "tally-probes"
#define TALLY_ARENA_MAGIC UINT64_C(0x31425250594c4154) /* the last byte is the layout's version */

enum {
    TALLY_ARENA_PROBES = 1024, /* index 0 is no probe */
    TALLY_SPAN_BITS = 58,      /* a longer span, which would be years, is a clock that went backwards */
    TALLY_OCTAVE_BITS = 4,     /* 16 buckets between one power of two and the next */
    TALLY_BUCKETS = (TALLY_SPAN_BITS << TALLY_OCTAVE_BITS) + 1,
};

struct tally_cell {
    /* Processors fetch cache lines in pairs. */
    _Alignas(128) _Atomic uint32_t stale; /* set by whoever resets; the writer then empties the cell and clears it */
    uint32_t probe;
    _Atomic uint64_t count, ticks, bytes, minimum, maximum, migrated, migrated_ticks;
    /* The latest span's bucket, which the next span will raise; TALLY_BUCKETS if there is none. A store whose address
     * waits for the counter read would hold up every later load, where speculative store bypass is off. */
    _Atomic uint64_t latest;
    _Atomic uint64_t buckets[TALLY_BUCKETS + 1];
};

struct tally_arena {
    uint64_t magic;
    uint32_t uses_counter;          /* ticks are the processor's, not nanoseconds */
    _Atomic uint32_t probes, cells; /* raised after the rows are written */
    _Atomic uint32_t refused;       /* some probe found the table full */
    char names[TALLY_ARENA_PROBES][TALLY_PROBE_NAME_SIZE];
    _Atomic uint64_t dropped[TALLY_ARENA_PROBES];
    struct tally_cell cell[];
};

enum { TALLY_MANTISSA_BITS = 52, TALLY_EXPONENT_BIAS = 1023 };

/* The top bits of a double are a logarithm and then a linear part: just what a histogram wants. */
static inline size_t tally_bucket_of(uint64_t ticks) {
    double value = (double)(int64_t)(ticks + 1);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits >> (TALLY_MANTISSA_BITS - TALLY_OCTAVE_BITS)) - (TALLY_EXPONENT_BIAS << TALLY_OCTAVE_BITS);
}

/* An arena as one reader maps it. A process has several if several of its libraries link libtally statically. */
struct tally_arena_view {
    struct tally_arena *arena;
    size_t size; /* in bytes; at least sizeof(struct tally_arena) */
};

/* As tally_probes_read(). Probes of the same name make one row. */
size_t tally_arenas_read(const struct tally_arena_view *views, size_t count, tally_probe_stats *rows, size_t capacity);
void tally_arena_reset(struct tally_arena_view view);
