/* Blocks: reading them from the program's memory, and finding them again. The ledger has each block's address and
 * bytes; here is what the translator adds. */
#pragma once

#include "engine/core/tool.h"
#include "engine/jit/state.h"
#include "engine/record/code.h"
#include "engine/runtime/archive.h"

/* These go with those of enum block_request. */
enum block_flag {
    BLOCK_VOLATILE = 1 << 4,    /* its memory can change with no system call, so its code checks its bytes */
    BLOCK_HIDDEN = 1 << 5,      /* volatile, but behind a protection key: the engine checks it before each run */
    BLOCK_EMULATED = 1 << 6,    /* one instruction that the engine carries out */
    BLOCK_INDIRECT = 1 << 7,    /* an indirect branch has led here */
    BLOCK_LOOP = 1 << 8,        /* its trace leads back to it */
    BLOCK_JUST_TRACED = 1 << 9, /* joined a trace since it was last found hot, so its heat may be gone */
    BLOCK_RETIRED = 1 << 10,
    BLOCK_WAS_HEAD = 1 << 11,   /* of a trace that may be gone */
    BLOCK_CALLED = 1 << 12,     /* a paired call has led here */
    BLOCK_CONTINUES = 1 << 13,  /* its trace is the rest of another, which runs into it */
    BLOCK_AFTER_CALL = 1 << 14, /* a return site has led here */
    BLOCK_ENTERED_BY_ENGINE = BLOCK_HIDDEN | BLOCK_VISITED | BLOCK_EMULATED,
    BLOCK_ANY_WATCH = BLOCK_WATCHED | BLOCK_WATCHED_ENTRY,
};

/* What a flush of the code cache forgets. Code is given by its offset in the cache, and 0 is none. */
struct block_code {
    uint32_t cold;     /* the block alone */
    uint32_t step;     /* the block alone, for a thread whose fuel is low */
    uint32_t trace;    /* a trace that starts with it */
    uint32_t lookup;   /* the entry for indirect branches */
    uint32_t called;   /* the entry for paired calls */
    uint32_t incoming; /* the first exit linked to it */
    uint32_t users;    /* the first record of a trace that contains it */
};

struct block {
    struct block_code code;
    uint32_t next_in_granule;
    uint32_t successors[2]; /* by whether its branch is taken: a block that it has led to, or NONE */
    uint16_t flags;
    uint8_t kind; /* of its last instruction */
    uint8_t bias; /* of a conditional branch: 0 if unknown, else 1 + how many times in 32 it is taken */
};

#define RETIRED_BLOCK ((struct block){.successors = {NONE, NONE}, .flags = BLOCK_RETIRED})

/* Why there is no block at an address. */
struct fetch_failure {
    bool unknown;     /* the bytes are no instruction that the decoder knows */
    uint64_t address; /* otherwise: the first byte that cannot be executed */
};

static inline struct block *block_get(uint32_t block) {
    return ARRAY_AT(&jit.blocks, struct block, block);
}

/* The block that starts at `address` now, or NONE. */
uint32_t block_find(uint64_t address);

/* The same, read from the program's memory if need be. */
uint32_t block_fetch(uint64_t address, struct fetch_failure *failure);

/* Whether memory still holds the block's bytes. */
bool block_is_current(uint32_t block);

/* Calls `visit` for each current block with a byte in the range. */
void block_visit_range(uint64_t start, uint64_t end, void visit(uint32_t block));

/* Drops a block and all code made from it. Should the same bytes return to the same place, so does the block. */
void block_retire(uint32_t block);

/* The program's memory has changed there, or is about to. */
static inline void block_retire_range(uint64_t start, uint64_t end) {
    block_visit_range(start, end, block_retire);
}

/* Drops the blocks that have bytes on both sides of an address. */
static inline void block_retire_across(uint64_t address) {
    block_visit_range(address, address, block_retire);
}

void blocks_archive(struct archive *archive);

/* Follows ledger_renew. */
void blocks_renew(void);

/* Keeps the JIT code that has been retired so far from returning, because it may have a new name. */
void block_forget_retired(void);
