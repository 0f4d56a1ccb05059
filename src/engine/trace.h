/* Choosing traces: from a hot block along the likelier side of each branch; regime.h has the kinds. */
#pragma once

#include "engine/thread.h"

enum { MAX_TRACE_BLOCKS = 64, MAX_TRACE_INSTRUCTIONS = 256 };

struct trace {
    uint32_t blocks[MAX_TRACE_BLOCKS];
    unsigned length;
    uint64_t cuts;        /* a set of 1 << index: blocks that end a segment, with its own counter */
    uint64_t likely_next; /* where the last block probably leads, or 0 */
};

/* Makes a trace that starts with `head`, if it may have one. The caller holds the engine's lock. */
void trace_build(const struct thread *thread, uint32_t head);
