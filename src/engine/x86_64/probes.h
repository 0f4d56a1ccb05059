/* Machine code that tests a route's accesses for first-level hits, and goes on to the next record's.
 *
 *     inc   clock                           for each probe:
 *     mov   [lines + HIT*8 + 8], clock      dates the hit of four probes ago
 *     mov   rax, [record + base]
 *     mov   rcx, [record + index]
 *     lea   rax, [rax + rcx*scale + displacement]
 *     mov   ecx, eax                        lru_hint()
 *     shr   ecx, 6
 *     movzx ecx, cx
 *     movzx HIT, word [hints + rcx*2]
 *     sub   rax, [lines + HIT*8]
 *     cmp   rax, last_offset
 *     ja    stub                            which calls cachesim_miss(), and comes back
 *
 * HIT is each of r8 to r11 in turn. Many virtual machines do not let a load pass a store whose address is unknown, so
 * dating a hit at once would make every probe wait for the one before. */
#pragma once

#include "engine/observe/lru.h"
#include "engine/observe/observer.h"
#include "engine/trace.h"
#include "engine/x86_64/access.h"

/* An instruction is fetched from at most two lines. */
enum { MAX_PROBES = MAX_TRACE_INSTRUCTIONS * (2 + MAX_ACCESSES) };

struct replay;
struct probe_detail;

/* The address is values[base] + values[index] * scale + displacement. */
struct probe {
    uint64_t displacement;
    uint32_t base, index; /* among the record's values, or NONE */
    uint8_t scale;
    uint16_t last_offset; /* in its line, at which the access still fits */
};

/* Returns the code, to be the route's summary. `details` has a row for each probe, for cachesim_miss().
 * The caller holds the engine's lock. */
const void *probes_compile(const struct probe *probes, unsigned count, const void *details, size_t detail_size,
                           uint32_t record_size);

struct probes_stop {
    const struct record *record; /* `end`, or one whose route has no summary yet */
    uint64_t clock;
};

/* `replay` is passed on to cachesim_miss(). The first record's route must have a summary. */
struct probes_stop probes_run(const struct record *first, const struct record *end, const void *const *summaries,
                              struct lru_line *lines, uint64_t clock, struct replay *replay);

/* Does all that a probe's access calls for, and returns the clock. */
uint64_t cachesim_miss(struct replay *replay, const struct record *record, struct probe_detail *detail,
                       uint64_t address, uint64_t clock, unsigned last_offset);
