/* An instruction as the cost model sees it: the kind of work that it does, and the registers that it waits for. What
 * each kind costs is the model's business, and the same on every processor. */
#pragma once

#include "engine/arch/instruction.h"

enum operation_class {
    OPERATION_NONE,     /* a no-op, a hint, or a register set to a constant */
    OPERATION_MOVE,     /* a copy between registers of one kind, a plain load, or a plain store */
    OPERATION_INTEGER,  /* addition, logic, comparison */
    OPERATION_SHIFT,    /* also selections by a condition */
    OPERATION_MULTIPLY, /* also counts of bits, and checksums */
    OPERATION_BRANCH,
    OPERATION_DIVIDE_32,
    OPERATION_DIVIDE_64,
    OPERATION_VECTOR,   /* integer addition and logic */
    OPERATION_SHUFFLE,  /* within 16 bytes */
    OPERATION_TRANSFER, /* between kinds of register, or from one part of a long vector to another */
    OPERATION_FLOAT_ADD,
    OPERATION_FLOAT_MULTIPLY, /* also with an addition, conversions, and products of integer vectors */
    OPERATION_DIVIDE_FLOAT,   /* or a square root */
    OPERATION_DIVIDE_DOUBLE,
    OPERATION_CRYPTO,
    OPERATION_COMPOUND,  /* a handful of simple operations */
    OPERATION_GATHER,    /* or scatter */
    OPERATION_MICROCODE, /* some tens of cycles: reading a clock, pausing, saving all registers */
    OPERATION_TRANSCENDENTAL,
    OPERATION_ATOMIC, /* and fences that wait for earlier stores */
    OPERATION_FENCE,  /* that do not */
    OPERATION_CLASSES
};

/* General registers keep their numbers. A processor numbers all others as it likes, from MAX_REGISTERS on. */
enum { OPERATION_REGISTERS = 80, MAX_READS = 4, MAX_WRITES = 3 };

struct operation {
    uint8_t kind;  /* its class */
    uint8_t lanes; /* of 16 bytes, in its widest register; at least 1 */
    bool fuses;    /* with a conditional branch that follows, into one operation */
    uint8_t read_count, write_count;
    uint8_t reads[MAX_READS];   /* but for those that only form an address */
    uint8_t writes[MAX_WRITES]; /* but for those that step past what it accesses, as a push moves the stack pointer */
};

/* The caller holds the engine's lock. */
struct operation operation_describe(const struct instruction *instruction);
