/* The code that ran, and what its counters mean.
 *
 * A block is a run of instructions. A path is a block with the path that led to it, back to the head of its trace. A
 * counter says how often a path ran to its end, so a block ran as often as all paths through it together. Single
 * counters may be negative; sums wrap modulo 2^64 and come out right. */
#pragma once

#include "contract/base.h"
#include "contract/events.h"

/* One byte that describes an instruction, so that counting needs no decoder. */
enum {
    SHAPE_LENGTH = 0x0f,
    SHAPE_LOAD = 0x10,
    SHAPE_STORE = 0x20,
    SHAPE_RARE = 3 << 6, /* 0, or one of these three */
    SHAPE_PREFETCH = 1 << 6,
    SHAPE_ATOMIC = 2 << 6,
    SHAPE_DIVISION = 3 << 6,
};

/* What the last instruction of a block is. No other instruction of a block is a branch or a system call. */
enum counts_ending {
    ENDING_PLAIN,
    ENDING_JUMP,
    ENDING_CONDITIONAL,
    ENDING_CALL,
    ENDING_INDIRECT_JUMP,
    ENDING_INDIRECT_CALL,
    ENDING_RETURN,
    ENDING_SYSCALL,
    ENDING_COUNT
};

/* Blocks may overlap, and may run past the end of a function. Changed code gets new blocks at the old addresses. */
struct __attribute__((packed, aligned(4))) counts_block {
    uint64_t address;
    uint32_t mapping;
    uint32_t code; /* in the CODE table: `size` bytes of machine code, then one shape for each instruction */
    uint16_t size;
    uint8_t instructions;
    uint8_t ending;
};

struct counts_path {
    uint32_t parent; /* an earlier path, all of whose instructions ran first, or COUNTS_NONE */
    uint32_t block;
};

/* The `event` of a counter of runs. */
enum { COUNTS_RUNS = EVENT_INSTRUCTIONS };

/* Row N of the COUNTERS table gives the meaning of word N of every bank. A row that is all zero stands for nothing, and
 * may get a meaning later. */
struct counts_counter {
    uint32_t path;
    uint16_t instructions; /* how much of the path's own block ran; less than all where a signal cut it short */
    uint16_t event;        /* COUNTS_RUNS, or an event that it holds an amount of, for the last of those instructions */
};

enum counts_mapping_kind {
    MAPPING_FILE,
    MAPPING_VDSO,      /* `path` holds a copy of the ELF image */
    MAPPING_ANONYMOUS, /* JIT code, in anonymous memory or a memfd */
    MAPPING_UNUSED,    /* saved translations refer to it, but none of their code from it has been in use */
};

/* Where code came from. The byte at `address` is at offset `address - base` of the file. */
struct counts_mapping {
    uint64_t base;
    uint64_t device, inode, size, modified_ns; /* to tell whether `path` is still that file */
    struct counts_text path;
    uint32_t kind;
    uint32_t unused;
};
