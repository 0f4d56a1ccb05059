/* Routes, cut wherever the handler in charge can change: before a handler, and after a call or return that has no
 * partner within the piece. Most routes are one piece. */
#pragma once

#include "engine/observe/observer.h"

enum piece_flag {
    PIECE_DISPATCHES = 1 << 0, /* a handler that comes next is executed */
    PIECE_CALLS = 1 << 1,
    PIECE_RETURNS = 1 << 2,
    PIECE_CONTINUES = 1 << 3, /* the route has another piece, next in memory */
};

struct piece {
    uint64_t address;             /* of its first instruction */
    uint64_t return_address;      /* just past its last block */
    const struct repeat *repeats; /* its `rep` instructions, up to one whose counter is NONE; or NULL */
    uint32_t number;              /* from 1 up */
    uint32_t hook;                /* the value of the HOOK_HANDLER at `address`, or NONE */
    uint32_t path;                /* these three are as in a counts_step */
    uint16_t blocks;
    uint8_t instructions;
    uint8_t ends;      /* PIECE_* */
    uint16_t end_step; /* of the route */
};

/* Returns the first piece. Callers hold the engine's lock. */
const void *pieces_cut(const struct route *route);
