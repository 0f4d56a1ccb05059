/* What this folder knows of an instruction, beyond arch/instruction.h. */
#pragma once

#include "engine/arch/aarch64/cpu.h"
#include "engine/arch/instruction.h"

#include <string.h>

enum { INSTRUCTION_SIZE = sizeof(uint32_t) };

/* Where the number of a register can be: Rd or Rt, Rn, Ra or Rt2, and Rm or Rs. */
enum field { FIELD_D = 0, FIELD_N = 5, FIELD_A = 10, FIELD_M = 16 };

/* What an instruction does with the general registers in those fields. */
enum role {
    READS_D = 1 << 0,
    READS_N = 1 << 1,
    READS_A = 1 << 2,
    READS_M = 1 << 3,
    WRITES_D = 1 << 4,
    WRITES_N = 1 << 5,
    WRITES_A = 1 << 6,
    WRITES_M = 1 << 7,
    D_IS_SP = 1 << 8, /* if it is 31 */
    N_IS_SP = 1 << 9,
    /* No register can be exchanged for another: some are implied, or a field may hold something else. */
    FIXED = 1 << 10,
};

/* Instructions that need more than a copy. */
enum rewriting {
    OP_OTHER,
    OP_ADD_CONSTANT,
    OP_ADD_REGISTER, /* that may write sp */
    OP_ADDRESS,      /* adr and adrp */
    OP_LITERAL,
    OP_LOAD_EXCLUSIVE,
    OP_STORE_EXCLUSIVE,
    OP_CLEAR_EXCLUSIVE,
    OP_REGISTER_PAIRS, /* casp and its kin: each field names two registers */
    OP_EIGHT_REGISTERS,
    OP_SIGNS_X17,
    OP_SIGNS_LR,
    OP_CHECKS_FEATURE,
    OP_PREFIX,
    OP_READ_SYSTEM,
    OP_REQUEST,
    OP_PAUSE,
    OP_BRANCH,    /* with 26 bits of distance */
    OP_CONDITION, /* b.cond */
    OP_COMPARE,   /* cbz and cbnz */
    OP_TEST,      /* tbz and tbnz */
    OP_INDIRECT,
    OP_AUTHENTICATED, /* an indirect branch to a signed pointer */
};

/* How an instruction finds its memory; see access.c. */
enum addressing {
    MEMORY_NONE,
    MEMORY_SCALED,   /* an unsigned offset, in units of its size */
    MEMORY_UNSCALED, /* nine signed bits, perhaps with the base updated before or after */
    MEMORY_INDEX,
    MEMORY_PAIR,
    MEMORY_LITERAL,
    MEMORY_BASE,
    MEMORY_BASE_PAIR,
    MEMORY_BASE_64_BYTES,
    MEMORY_SIGNED_POINTER,
    MEMORY_STRUCTURES,
    MEMORY_ONE_STRUCTURE,
    MEMORY_ZEROED_BLOCK,
    MEMORY_FLUSHED_LINE,
    MEMORY_SCALABLE,
};

/* The `encoding` of a struct form. */
struct encoding {
    uint16_t roles;
    uint8_t operation, addressing;
};

static inline struct encoding encoding_of(const struct form *form) {
    return (struct encoding){form->encoding, form->encoding >> 16, form->encoding >> 24};
}

static inline uint32_t word_of(const struct instruction *instruction) {
    uint32_t word = 0;
    __builtin_memcpy(&word, instruction->bytes, sizeof word);
    return word;
}

static inline unsigned bits(uint32_t word, unsigned lowest, unsigned count) {
    return word >> lowest & ((1U << count) - 1);
}

static inline int64_t signed_bits(uint32_t word, unsigned lowest, unsigned count) {
    return (int32_t)(word << (32 - lowest - count)) >> (32 - count);
}

static inline enum reg register_in(uint32_t word, enum field field) {
    return bits(word, field, 5);
}

static inline uint32_t with_register(uint32_t word, enum field field, enum reg reg) {
    return (word & ~(31U << field)) | (uint32_t)reg << field;
}

/* The registers in those fields that the lowest four bits of `fields` choose. */
static inline register_set registers_of(uint32_t word, unsigned fields, unsigned roles) {
    register_set d = fields & READS_D ? REGISTER(register_in(word, FIELD_D)) : 0;
    register_set n = fields & READS_N ? REGISTER(register_in(word, FIELD_N)) : 0;
    register_set a = fields & READS_A ? REGISTER(register_in(word, FIELD_A)) : 0;
    register_set m = fields & READS_M ? REGISTER(register_in(word, FIELD_M)) : 0;
    return ((d | n | a | m) & ~REGISTER(ZR)) | (roles & D_IS_SP ? d : 0) | (roles & N_IS_SP ? n : 0);
}

/* The general registers whose values it may need. */
register_set instruction_reads(const struct instruction *instruction);

/* What an OP_ADDRESS makes, or an OP_LITERAL loads from. */
uint64_t instruction_pc_relative(const struct instruction *instruction);
