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
