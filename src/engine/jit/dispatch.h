/* Deals with whatever made translated code stop, and finds the code to go on with. */
#pragma once

#include "engine/jit/block.h"

/* How control came to the program's `pc`, besides by an exit's number or EXIT_INDIRECT: in no way that can be linked.
 */
enum { UNLINKED = 0 };

/* Returns the code to go on with. Or returns NULL, with the program's state in the thread's registers, and *arrival
 * set for dispatch_find. */
const uint8_t *dispatch_exit(struct thread *thread, uint32_t exit, int32_t *arrival);

/* What stands at the program's `pc`. */
struct next_code {
    enum {
        FOUND_CODE,
        FOUND_SIGNAL,   /* one is pending, and must go first */
        FOUND_STOP,     /* the thread's `fuel.stop` says why it may not go on yet */
        FOUND_EMULATED, /* `block` is for the caller to carry out */
        FOUND_NOTHING,  /* see `failure` */
    } what;
    const uint8_t *code;
    uint32_t block;
    struct fetch_failure failure;
};

/* Translates and links as needed. The lock may be let go meanwhile. */
struct next_code dispatch_find(struct thread *thread, int32_t arrival);
