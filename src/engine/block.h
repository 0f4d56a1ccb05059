/* Blocks: the program's code as it was when execution first reached it. The ledger has each block's address and bytes;
 * here is what the engine adds. Callers hold the engine's lock. */
#pragma once

#include "engine/ledger.h"
#include "engine/x86_64/decode.h"

enum { MAX_BLOCK_INSTRUCTIONS = 64, MAX_BLOCK_BYTES = 320 };

enum block_flag {
    BLOCK_VOLATILE = 1 << 0,     /* its memory can change with no system call, so its code checks its bytes */
    BLOCK_HIDDEN = 1 << 1,       /* volatile, but behind a protection key: the engine checks it before each run */
    BLOCK_HOOKED = 1 << 2,       /* the engine acts before each run */
    BLOCK_EMULATED = 1 << 3,     /* one instruction that the engine carries out */
    BLOCK_INDIRECT = 1 << 4,     /* an indirect branch has led here */
    BLOCK_LOOP = 1 << 5,         /* its trace leads back to it */
    BLOCK_CHOSEN = 1 << 6,       /* starts a function that is a region */
    BLOCK_AFTER_CHOSEN = 1 << 7, /* such a function may have been left on coming here */
    BLOCK_UNWINDS = 1 << 8,      /* may leave such a function: its indirect branch goes through the engine */
    BLOCK_JUST_TRACED = 1 << 9,  /* joined a trace since it was last found hot, so its heat may be gone */
    BLOCK_RETIRED = 1 << 10,
    BLOCK_WAS_HEAD = 1 << 11,   /* of a trace that may be gone */
    BLOCK_CALLED = 1 << 12,     /* a host call has led here */
    BLOCK_CONTINUES = 1 << 13,  /* its trace is the rest of another, which runs into it */
    BLOCK_AFTER_CALL = 1 << 14, /* a landing has led here */
    BLOCK_ENTERED_BY_ENGINE = BLOCK_HIDDEN | BLOCK_HOOKED | BLOCK_EMULATED,
};

/* What a flush of the code cache forgets. Code is given by its offset in the cache, and 0 is none. */
struct block_code {
    uint32_t cold;     /* the block alone */
    uint32_t trace;    /* a trace that starts with it */
    uint32_t lookup;   /* the entry for indirect branches */
    uint32_t called;   /* the entry for host calls */
    uint32_t incoming; /* the first exit linked to it */
    uint32_t users;    /* the first record of a trace that contains it */
};

struct block {
    struct block_code code;
    uint32_t path; /* the block alone */
    uint32_t next_in_page;
    uint32_t successors[2]; /* by whether its branch is taken: a block that it has led to, or NONE */
    uint16_t flags;
    uint8_t kind; /* of its last instruction */
    uint8_t bias; /* of a conditional branch: 0 if unknown, else 1 + how many times in 32 it is taken */
};

/* Why there is no block at an address. */
struct fetch_failure {
    bool unknown;     /* the bytes are no instruction that Zydis knows */
    uint64_t address; /* otherwise: the first byte that cannot be executed */
};

extern struct array blocks;

static inline struct block *block_get(uint32_t block) {
    return (struct block *)blocks.rows + block;
}

static inline const struct counts_block *block_row(uint32_t block) {
    return &LEDGER_ROWS(BLOCKS, block)[block];
}

static inline const uint8_t *block_bytes(const struct counts_block *row) {
    return (const uint8_t *)ledger.tables[TABLE_CODE].rows + row->code;
}

static inline const uint8_t *block_shapes(const struct counts_block *row) {
    return block_bytes(row) + row->size;
}

/* The block that starts at `address` now, or NONE. */
uint32_t block_find(uint64_t address);

/* The same, read from the program's memory if need be. */
uint32_t block_fetch(uint64_t address, struct fetch_failure *failure);

/* Whether memory still holds the block's bytes. */
bool block_is_current(uint32_t block);

/* Fills `instructions` and returns how many there are. */
unsigned block_decode(uint32_t block, struct instruction instructions[MAX_BLOCK_INSTRUCTIONS]);
struct instruction block_last_instruction(uint32_t block);
uint64_t block_instruction_address(uint32_t block, unsigned instruction);

/* Adds `runs` times the events of the instructions from `first` up to `end`. */
void block_add_events(uint32_t block, unsigned first, unsigned end, uint64_t runs, uint64_t events[EVENT_COUNT]);

/* Calls `visit` for each current block with a byte in the range. */
void block_visit_range(uint64_t start, uint64_t end, void visit(uint32_t block));

/* Drops a block and all code made from it. Should the same bytes return to the same place, so does the block. */
void block_retire(uint32_t block);

/* Keeps the JIT code that has been retired so far from returning, because it may have a new name. */
void block_forget_retired(void);
