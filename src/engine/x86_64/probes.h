/* Machine code that tests a route's accesses for first-level hits, and goes on to the next record's.
 *
 *     add   clock, TICK                     for data:
 *     mov   [lines + HIT*8 + 8], clock      dates the hit of four probes ago
 *     mov   rax, [record + base]
 *     mov   rcx, [record + index]
 *     lea   rax, [rax + rcx*scale + displacement]
 *     bextr ecx, eax, hint_bits             lru_hint(); a shift and a movzx without BMI1
 *     movzx HIT, word [hints + rcx*2]
 *     sub   rax, [lines + HIT*8]
 *     cmp   rax, last_offset
 *     ja    stub                            which calls one of cachesim_misses, and comes back
 *
 *     movzx ecx, word [hint]                for a fetch:
 *     cmp   qword [lines + rcx*8], line
 *     jne   stub
 *     mov   [lines + rcx*8 + 8], clock
 *
 * HIT is each of r8 to r11 in turn. Where a load may not pass a store whose address is unknown, dating a hit at once
 * would make every probe wait for the one before. */
#pragma once

#include "engine/observe/lru.h"
#include "engine/observe/observer.h"
#include "engine/trace.h"
#include "engine/x86_64/access.h"

/* An instruction is fetched from at most two lines. */
enum { MAX_PROBES = MAX_TRACE_INSTRUCTIONS * (2 + MAX_ACCESSES) };

struct replay;
struct probe_detail;

enum probe_kind {
    PROBE_DATA,
    PROBE_RUN, /* the same, for the last of several words in a row. It hits only if they are aligned */
    PROBE_FETCH,
    PROBE_IRREGULAR, /* never hits */
    PROBE_KINDS
};

enum { RUN_STRIDE = 8 };

/* The address is values[base] + values[index] * scale + displacement. */
struct probe {
    uint64_t displacement;
    uint32_t base, index; /* among the record's values, or NONE */
    uint16_t detail;      /* its row */
    uint16_t last_offset; /* in its line, at which the access still fits */
    uint8_t kind;
    uint8_t scale;
    bool in_fs;
    bool follows_in_set; /* a fetch that must be dated later than one before it in the route */
};

/* Returns the code, to be the route's summary. The caller holds the engine's lock. */
const void *probes_compile(const struct probe *probes, unsigned count, const void *details, size_t detail_size,
                           uint32_t record_size);

/* The first record's route must have a summary. Returns `end`, or a record whose route has none yet.
 * `replay` starts with the thread's struct segments. */
const struct record *probes_run(const struct record *first, const struct record *end, const void *const *summaries,
                                struct lru_line *lines, uint64_t *clock, struct replay *replay);

/* For each kind, does all that an access calls for when its probe does not hit. */
typedef void probe_miss(struct replay *replay, const struct record *record, struct probe_detail *detail,
                        uint64_t address);
extern probe_miss *const cachesim_misses[PROBE_KINDS];
