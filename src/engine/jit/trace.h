/* Choosing traces: from a hot block along the likelier side of each branch; policy.h has the kinds. */
#pragma once

#include "engine/record/path.h"

struct trace {
    uint32_t blocks[MAX_PATH_BLOCKS];
    unsigned length;
    uint64_t cuts;        /* a set of 1 << index: blocks that end a segment, with its own counter */
    uint64_t likely_next; /* where the last block probably leads, or 0 */
};

/* Makes a trace that starts with `head`, if it may have one. `counters` are those that found it hot. */
void trace_build(const uint64_t *counters, uint32_t head);

/* Lets an EXIT_SIDE that has turned hot, and leads to `target`, go on in a side trace, if it may. That lengthens the
 * exit's path, so the two share a counter, and calls on the way there are still known. */
void trace_build_side(const uint64_t *counters, uint32_t exit, uint64_t target);
