/* The blocks in the ledger: the program's code as it was when execution first reached it. */
#pragma once

#include "engine/arch/instruction.h"
#include "engine/record/ledger.h"

enum { MAX_BLOCK_INSTRUCTIONS = 64, MAX_BLOCK_BYTES = 320 };

static inline const struct counts_block *block_row(uint32_t block) {
    return &LEDGER_ROWS(BLOCKS, block)[block];
}

static inline const struct counts_mapping *mapping_row(uint32_t mapping) {
    return &LEDGER_ROWS(MAPPINGS, mapping)[mapping];
}

static inline const uint8_t *block_bytes(const struct counts_block *row) {
    return (const uint8_t *)ledger.tables[TABLE_CODE].rows + row->code;
}

static inline const uint8_t *block_shapes(const struct counts_block *row) {
    return block_bytes(row) + row->size;
}

/* Whether a JIT made it. */
static inline bool block_is_generated(const struct counts_block *row) {
    return mapping_row(row->mapping)->kind == MAPPING_ANONYMOUS;
}

/* `code` is its bytes, and then its shapes. Returns its number. */
uint32_t block_add(struct counts_block row, const uint8_t *code);

/* Fills `instructions` and returns how many there are. */
unsigned block_decode(uint32_t block, struct instruction instructions[MAX_BLOCK_INSTRUCTIONS]);
struct instruction block_instruction_at(const struct counts_block *row, unsigned offset);
struct instruction block_last_instruction(uint32_t block);

/* `index` may be one past the last. */
uint64_t block_instruction_address(uint32_t block, unsigned index);
