/* `--allocations`: how the collector describes an allocator's functions, and the events that the engine adds. */
#pragma once

#include <stdint.h>

#define COUNTS_PEAK_HEAP "peak_heap_bytes"

/* The value of a HOOK_ALLOCATOR. Each member is the number of an argument, from 1; or 0 if the function has none such.
 */
union counts_allocator {
    struct {
        uint32_t size : 4;
        uint32_t count : 4;     /* that multiplies the size */
        uint32_t old : 4;       /* the block to free or to resize */
        uint32_t stored_at : 4; /* where the new block's address goes; the function then returns 0 if it succeeds */
        uint32_t text : 4;      /* that it copies, in place of a size */
    };
    uint32_t value;
};
