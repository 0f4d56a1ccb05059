/* How fast a loop can turn.
 *
 * A turn is all that ran between two passes of one backward branch, calls and inner loops included. The first time that
 * a turn takes some path, the path is scheduled a few times in a row, with each operation waiting for its operands and
 * its unit. That gives its period. Where turns are issued faster than that, the core waits. */
#pragma once

#include "engine/tools/cycles/code.h"

/* A longer turn has enough work to hide its chains. */
enum { LONGEST_TURN = 24, LONGEST_TURN_OPS = 1024, SCHEDULED_TURNS = 3 };

struct period {
    uint32_t ticks : 20; /* 0 if only issuing it sets the pace */
    uint32_t cause : 4;
    uint32_t index : 8; /* of the instruction to charge, in the last block */
};

/* Kept for the block that ends in the backward branch. */
struct loop {
    uint64_t trail; /* when it was last taken */
    uint64_t ready; /* when that turn's results are, in ticks of `issued` and `waited` */
};

/* What the schedule knows of a register, or of a word in memory. */
struct value {
    uint32_t ready;    /* in ticks */
    uint32_t producer; /* the operation, counted from 1; or 0 */
    uint32_t name;     /* values with the same name differ just by their offsets; constants have 0 */
    uint32_t offset;
};

enum { KNOWN_PERIODS = 1 << 14, KNOWN_WORDS = 1 << 10, KNOWN_ENTRANCES = 1 << 8 };

struct loops {
    struct known_period {
        uint64_t path; /* a difference of trails, mixed with its last block */
        struct period period;
    } periods[KNOWN_PERIODS];

    /* The general registers' names and offsets, as the code that first led into a loop left them. */
    struct entrance {
        uint32_t order; /* of the loop's site */
        uint32_t names[MAX_REGISTERS], offsets[MAX_REGISTERS];
    } entrances[KNOWN_ENTRANCES];

    /* Room to schedule in. */
    uint32_t schedules;
    struct known_word {
        uint64_t key;
        struct value value;
        uint32_t schedule;
    } words[KNOWN_WORDS];
    struct scheduled {
        uint32_t retired;
        uint16_t awaited; /* the producer of the last operand to arrive, if it came after the issue; or 0 */
        uint8_t block, index;
        bool awaits_address;
    } scheduled[1 + SCHEDULED_TURNS * LONGEST_TURN_OPS];
};

struct model;

/* Of the turn that ends with a part of the present route, and has that many blocks. */
struct period loops_find_period(struct model *model, const struct part *last, unsigned blocks);
