/* What `tally opcodes` learns: how often each slice of a path ran on behalf of each handler of an interpreter. */
#pragma once

#include <stdint.h>

/* The value of a HOOK_HANDLER is the handler's number and these flags. */
enum {
    HANDLER_NUMBER = (1 << 24) - 1,
    HANDLER_FUSED = 1 << 24,   /* reaching it in any way is an execution; otherwise only an indirect branch is */
    HANDLER_RETURNS = 1 << 25, /* the loop calls it, and what the loop does next is its cost too */
};

enum counts_slice_entry {
    SLICE_CONTINUES,
    SLICE_EXECUTES, /* it starts an execution of `handler`, which follows one of `other` */
    SLICE_SHARES,   /* it starts with the code of `other`, which `handler` reached directly */
    SLICE_AMOUNT,   /* not a path, but `handler`'s part of the amount in row `other` of COUNTERS */
};

/* The end of a path, as one thread ran it on behalf of one handler. Rows with no `amount` mean nothing. */
struct counts_slice {
    uint64_t amount;
    uint32_t path;
    uint32_t handler, other; /* numbers, or COUNTS_NONE */
    uint16_t blocks;         /* how many of the path's last blocks */
    uint8_t instructions;    /* of the very last */
    uint8_t entry;
};
