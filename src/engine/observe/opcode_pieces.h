/* Routes, cut wherever the handler in charge can change: before a handler, and after a return that has no partner
 * within the piece. A second call with no partner also starts a piece. Most routes are one piece. */
#pragma once

#include "engine/observe/observer.h"

/* A route's first piece has the route's number as its id. These tell other ids from those. */
enum { ID_OF_LATER_PIECE = 1 << 30, ID_OF_COUNTER = 1 << 29 };

/* The reader's state is one word: the number of the handler in charge, above these facts about the last piece. */
enum piece_flag {
    PIECE_GOES_ON = 1 << 0, /* it does not dispatch, so a handler that comes next is only shared, unless fused */
    PIECE_CALLS = 1 << 1,   /* with its last instruction */
    PIECE_RETURNS = 1 << 2,
    PIECE_PUSHES = 1 << 3,    /* it has a call that does not return within it */
    PIECE_CONTINUES = 1 << 4, /* the route has another piece, next in memory */
    PIECE_UNUSUAL = 1 << 5,   /* it has `repeats` or a HANDLER_RETURNS */
    PIECE_CHORES = PIECE_PUSHES | PIECE_CONTINUES | PIECE_UNUSUAL,
};

enum { NO_HANDLER = HANDLER_NUMBER, STATE_HANDLER_SHIFT = 6, STATE_HANDLER = HANDLER_NUMBER << STATE_HANDLER_SHIFT };

/* The state after a piece is `state & kept | added`, unless PIECE_GOES_ON gets through `kept`: that is a handler which
 * is only shared, and the one in charge stays so. */
struct effect {
    uint32_t kept, added;
};

struct piece {
    uint64_t address;             /* of its first instruction */
    uint64_t return_address;      /* that it pushes */
    const struct repeat *repeats; /* its `rep` instructions, up to one whose counter is NONE; or NULL */
    struct effect effect;
    uint32_t id;
    uint32_t hook; /* the value of the HOOK_HANDLER at `address`, or NONE */
    uint32_t ends; /* its own PIECE_* */
    uint32_t path; /* these three are as in a counts_step */
    uint16_t blocks;
    uint8_t instructions;
    uint16_t end_step; /* of the route */
};

/* Those of the first pieces once more, by route. Most routes need no more, and it is one load nearer. */
extern struct effect *first_effects;

void pieces_init(void);

/* Returns the first piece. Callers hold the engine's lock. */
const void *pieces_cut(const struct route *route);
