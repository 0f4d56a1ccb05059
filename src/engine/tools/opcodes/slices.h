/* Routes, cut wherever the handler in charge can change: before a handler, and after a return that has no partner
 * within the slice. A second call with no partner also starts a slice. Most routes are one slice. */
#pragma once

#include "engine/core/batch.h"

/* A route's first slice has the route's number as its id. These tell other ids from those. */
enum { ID_OF_LATER_SLICE = 1 << 30, ID_OF_COUNTER = 1 << 29 };

/* The reader's state is one word: the number of the handler in charge, above these facts about the last slice. */
enum slice_flag {
    LAST_GOES_ON = 1 << 0, /* it does not dispatch, so a handler that comes next is only shared, unless fused */
    LAST_CALLS = 1 << 1,   /* with its last instruction */
    LAST_RETURNS = 1 << 2,
    LAST_PUSHES = 1 << 3,    /* it has a call that does not return within it */
    LAST_CONTINUES = 1 << 4, /* the route has another slice, next in memory */
    LAST_UNUSUAL = 1 << 5,   /* it has `iterations` or a HANDLER_RETURNS */
    LAST_CHORES = LAST_PUSHES | LAST_CONTINUES | LAST_UNUSUAL,
};

enum { NO_HANDLER = HANDLER_NUMBER, STATE_HANDLER_SHIFT = 6, STATE_HANDLER = HANDLER_NUMBER << STATE_HANDLER_SHIFT };

/* The state after a slice is `state & kept | added`, unless LAST_GOES_ON gets through `kept`: that is a handler which
 * is only shared, and the one in charge stays so. */
struct effect {
    uint32_t kept, added;
};

struct slice {
    uint64_t address;                    /* of its first instruction */
    uint64_t return_address;             /* that it pushes */
    const struct iterations *iterations; /* its FORM_ITERATED instructions, up to one whose counter is NONE; or NULL */
    struct effect effect;
    uint32_t id;
    uint32_t hook; /* the value of the HOOK_HANDLER at `address`, or NONE */
    uint32_t ends; /* its own SLICE_* */
    uint32_t path; /* these three are as in a counts_slice */
    uint16_t blocks;
    uint8_t instructions;
    uint16_t end_step; /* of the route */
};

extern struct slices {
    struct effect *first_effects; /* once more, by route: most routes need no more, and it is one load nearer */
    uint32_t later;               /* how many slices are not a route's first */
} slices;

void slices_init(void);

/* Returns the first slice. Callers hold the engine's lock. */
const void *slices_cut(const struct route *route);
