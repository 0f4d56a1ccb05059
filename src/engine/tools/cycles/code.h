/* What the model works out once about the program's code, for all threads.
 *
 * Prices belong to blocks, which are the program's own, and never to routes, which depend on how it was translated. A
 * route only holds sums over its blocks. */
#pragma once

#include "engine/arch/access.h"
#include "engine/core/batch.h"
#include "engine/tools/cycles/prices.h"

/* An instruction. Of two accesses, the address is that of the first. */
struct op {
    struct operation operation;
    uint8_t slots;
    uint8_t accesses; /* ACCESS_READS and ACCESS_WRITES, of that address */
    uint8_t base, index, scale, size;
    uint8_t moved; /* a register that it only adds `move` to, or NO_REGISTER */
    bool is_iterated : 1;
    bool is_pointer : 1; /* its result is `base` plus `displacement` */
    int16_t move;
    uint32_t displacement;
};

struct priced_block {
    uint64_t hash; /* of its address and bytes; its number may differ from run to run */
    uint32_t number;
    uint32_t issue_counter; /* 0 until it is needed */
    uint16_t ticks[2];      /* to issue it, by whether its branch is taken */
    uint16_t busy;          /* the cycles that its slow operations add */
    uint16_t resolution;    /* the cycles that its branch waits for its results */
    uint8_t length;
    struct op ops[];
};

/* A trail is a sum over blocks. Its low bits count them, and the rest is a hash, so a difference names a path. */
enum { TRAIL_BLOCKS = (1 << 24) - 1 };

/* An instruction whose price depends on its registers: a FORM_ITERATED, or a prefetch. */
struct variable_step {
    const struct variable_step *next; /* in the same part */
    uint8_t index;
    bool compares;
    uint8_t scale;
    struct iterations iterations;
    struct source base, scaled; /* NONE as the index of one that is absent */
    uint64_t displacement;
};

/* One block of a route. */
struct part {
    uint64_t start, end;
    uint64_t trail;  /* of the route up to its end */
    uint32_t ticks;  /* the same, but for its own branch being taken */
    uint32_t number; /* of the block */
    uint32_t route;  /* the number of the summary */
    uint16_t first_step, end_step;
    uint8_t index; /* in the route */
    uint8_t ending;
    bool closes_loop; /* its branch leads backward */
    bool is_taken;    /* unless it is the last */
    bool is_event;    /* the model must look at its branch even if that is steady */
    bool is_last;
    bool is_paired; /* a call or a return whose match is in the route too */
    struct priced_block *block;
    const struct variable_step *variable;
    const struct part *other; /* an earlier one with the same block, in any route */
};

struct summary {
    uint64_t falls_to; /* where it leads if it ends with no branch taken; else 0 */
    uint64_t trail;
    uint32_t ticks[2]; /* by whether its last branch is taken */
    uint32_t number;
    uint8_t length;
    bool is_variable;
    struct part parts[];
};

void code_wants(const struct instruction *instruction, struct wants *wants);
const void *code_prepare(const struct route *route);

/* These need no lock. The first is more than any summary's number. */
uint32_t code_summaries(void);
const struct part *code_last_use(uint32_t block);
