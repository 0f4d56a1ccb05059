#include "engine/record/code.h"

uint32_t block_add(struct counts_block row, const uint8_t *code) {
    row.code = ledger_append(TABLE_CODE, code, row.size + row.instructions);
    *ARRAY_PUSH(&ledger.paths.of_blocks, uint32_t) = NONE;
    return ledger_append(TABLE_BLOCKS, &row, 1);
}

struct instruction block_instruction_at(const struct counts_block *row, unsigned offset) {
    struct instruction instruction = {.bytes = block_bytes(row) + offset, .address = row->address + offset};
    decode(instruction.bytes, row->size - offset, &instruction.form);
    return instruction;
}

unsigned block_decode(uint32_t block, struct instruction instructions[MAX_BLOCK_INSTRUCTIONS]) {
    const struct counts_block *row = block_row(block);
    for (unsigned i = 0, offset = 0; i < row->instructions; i++) {
        instructions[i] = block_instruction_at(row, offset);
        offset += block_shapes(row)[i] & SHAPE_LENGTH;
    }
    return row->instructions;
}

struct instruction block_last_instruction(uint32_t block) {
    const struct counts_block *row = block_row(block);
    return block_instruction_at(row, row->size - (block_shapes(row)[row->instructions - 1] & SHAPE_LENGTH));
}

uint64_t block_instruction_address(uint32_t block, unsigned index) {
    const struct counts_block *row = block_row(block);
    uint64_t address = row->address;
    for (unsigned i = 0; i < index; i++) {
        address += block_shapes(row)[i] & SHAPE_LENGTH;
    }
    return address;
}
