/* The contract: all that the engine and the collector share. file.h describes the whole; this has what the parts need.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In place of the number of a row. */
#define COUNTS_NONE UINT32_MAX

/* Bytes in the TEXT table. Strings end in a NUL, which `size` includes; a list is strings back to back. */
struct counts_text {
    uint32_t offset, size;
};

/* How a process exits when its engine gives up. The last two are a shell's. */
enum counts_status { COUNTS_STATUS_FAILED = 125, COUNTS_STATUS_CANNOT_RUN, COUNTS_STATUS_NOT_FOUND };
