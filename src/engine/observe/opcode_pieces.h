/* Routes, cut wherever the handler in charge can change: before a handler, and after a call or return that has no
 * partner within the piece. Most routes are one piece. */
#pragma once

#include "engine/observe/observer.h"

/* Spreads numbers over the slots of a hash table. */
static inline uint32_t piece_slot(uint32_t number) {
    return number * UINT32_C(0x9e3779b1) >> 16;
}

enum piece_flag {
    PIECE_DISPATCHES = 1 << 0, /* a handler that comes next is executed */
    PIECE_CALLS = 1 << 1,
    PIECE_RETURNS = 1 << 2,
    PIECE_CONTINUES = 1 << 3, /* the route has another piece, next in memory */
    PIECE_ALWAYS = 1 << 4,    /* set for every piece */
    PIECE_UNUSUAL = 1 << 5,   /* it has `repeats`, or a HANDLER_RETURNS */
};

struct piece {
    uint64_t key; /* its number, from 1 up, in the upper half */
    uint32_t slot;
    uint32_t handler;             /* the number of the one at `address`, if any */
    uint32_t executes_after;      /* it executes that handler if the piece before has one of these PIECE_* */
    uint32_t ends;                /* its own PIECE_* */
    uint64_t address;             /* of its first instruction */
    uint64_t return_address;      /* just past its last block */
    const struct repeat *repeats; /* its `rep` instructions, up to one whose counter is NONE; or NULL */
    uint32_t hook;                /* the value of the HOOK_HANDLER, or NONE */
    uint32_t path;                /* these three are as in a counts_step */
    uint16_t blocks;
    uint8_t instructions;
    uint16_t end_step; /* of the route */
};

/* Returns the first piece. Callers hold the engine's lock. */
const void *pieces_cut(const struct route *route);
