/* Emitters for single instructions, named as in the manual. All work on 64 bits unless their name ends in _32. */
#pragma once

#include "engine/arch/aarch64/decode.h"
#include "engine/arch/builder.h"
#include "engine/runtime/fail.h"

#define NOP 0xd503201fU
#define ISB 0xd5033fdfU
#define OPCODE_B 0x14000000U
#define OPCODE_CBZ 0xb4000000U
#define OPCODE_CBNZ 0xb5000000U
#define OPCODE_TBZ_SIGN 0xb6f80000U
#define OPCODE_TBNZ_SIGN 0xb7f80000U
#define OPCODE_LDR_LITERAL 0x58000000U
#define OPCODE_LDR 0xf9400000U
#define OPCODE_LDR_32 0xb9400000U
#define OPCODE_STR 0xf9000000U
#define OPCODE_STR_32 0xb9000000U

enum { IMMEDIATE_BITS = 12, IMMEDIATE_LIMIT = 1 << IMMEDIATE_BITS };

/* Returns where it has put the instruction. */
static inline uint32_t *emit(struct code *code, uint32_t word) {
    uint32_t *at = (uint32_t *)code->at;
    *at = word;
    code->at += sizeof word;
    return at;
}

static inline bool fits_signed(int64_t value, unsigned count) {
    return value >> (count - 1) == value >> 63;
}

static inline unsigned distance_bits(uint32_t word) {
    return (word & 0x7c000000) == OPCODE_B ? 26 : (word & 0x7e000000) == 0x36000000 ? 14 : 19;
}

/* A branch or a load of a literal, with its distance set so that from `at` it leads to `target`. */
static inline uint32_t aimed(uint32_t word, const void *at, const void *target) {
    int64_t distance = (const uint32_t *)target - (const uint32_t *)at;
    unsigned count = distance_bits(word);
    unsigned lowest = count == 26 ? 0 : 5;
    uint32_t mask = ((1U << count) - 1) << lowest;
    if (!fits_signed(distance, count)) {
        engine_fail(0, "a branch in translated code is out of reach; please report this");
    }
    return (word & ~mask) | ((uint32_t)distance << lowest & mask);
}

static inline void emit_branch(struct code *code, uint32_t word, const void *target) {
    emit(code, aimed(word, code->at, target));
}

/* Makes an earlier branch lead to the point being written. */
static inline void land(const struct code *code, uint32_t *branch) {
    *branch = aimed(*branch, branch, code->at);
}

static inline void emit_br(struct code *code, enum reg target) {
    emit(code, 0xd61f0000 | target << FIELD_N);
}

static inline void emit_access(struct code *code, uint32_t opcode, enum reg reg, enum reg base, unsigned offset) {
    unsigned size = 1U << (opcode >> 30);
    ASSERT(offset % size == 0 && offset / size < IMMEDIATE_LIMIT);
    emit(code, opcode | offset / size << 10 | base << FIELD_N | reg);
}

static inline void emit_ldr(struct code *code, enum reg reg, enum reg base, unsigned offset) {
    emit_access(code, OPCODE_LDR, reg, base, offset);
}

static inline void emit_str(struct code *code, enum reg reg, enum reg base, unsigned offset) {
    emit_access(code, OPCODE_STR, reg, base, offset);
}

static inline void emit_ldur(struct code *code, enum reg reg, enum reg base, int offset) {
    emit(code, 0xf8400000 | (offset & 511) << 12 | base << FIELD_N | reg);
}

enum { PAIR_REACH = 504 };

static inline void emit_stp(struct code *code, enum reg first, enum reg second, enum reg base, unsigned offset) {
    ASSERT(offset <= PAIR_REACH);
    emit(code, 0xa9000000 | offset / 8 << 15 | second << FIELD_A | base << FIELD_N | first);
}

static inline void emit_stlr(struct code *code, enum reg reg, enum reg base) {
    emit(code, 0xc89ffc00 | base << FIELD_N | reg);
}

/* Here 31 is sp. It takes one instruction for each 12 bits that are not zero, and more beyond 24. */
static inline void emit_add(struct code *code, enum reg to, enum reg from, uint64_t amount) {
    enum { SHIFTED = 1 << 22 };
    for (uint64_t high = amount >> IMMEDIATE_BITS, step = 0; high != 0; high -= step, from = to) {
        step = high < IMMEDIATE_LIMIT ? high : IMMEDIATE_LIMIT - 1;
        emit(code, 0x91000000 | SHIFTED | step << 10 | from << FIELD_N | to);
    }
    if (amount % IMMEDIATE_LIMIT != 0 || from != to) {
        emit(code, 0x91000000 | amount % IMMEDIATE_LIMIT << 10 | from << FIELD_N | to);
    }
}

static inline void emit_mov(struct code *code, enum reg to, enum reg from) {
    emit(code, 0xaa0003e0 | from << FIELD_M | to);
}

/* `left` may be sp. */
static inline void emit_sub(struct code *code, enum reg to, enum reg left, enum reg right) {
    emit(code, 0xcb206000 | right << FIELD_M | left << FIELD_N | to);
}

static inline void emit_eor(struct code *code, enum reg to, enum reg left, enum reg right) {
    emit(code, 0xca000000 | right << FIELD_M | left << FIELD_N | to);
}

/* Keeps the lowest `count` bits, which may be none. */
static inline void emit_low_bits(struct code *code, enum reg to, enum reg from, unsigned count) {
    emit(code, count == 0 ? 0xd2800000 | to : 0x92400000 | (count - 1) << 10 | from << FIELD_N | to);
}

/* Each sets one quarter of a register. */
static inline void emit_movz(struct code *code, enum reg reg, uint16_t value, unsigned quarter) {
    emit(code, 0xd2800000 | quarter << 21 | (uint32_t)value << 5 | reg);
}

static inline void emit_movk(struct code *code, enum reg reg, uint16_t value, unsigned quarter) {
    emit(code, 0xf2800000 | quarter << 21 | (uint32_t)value << 5 | reg);
}

/* False if that page is out of reach. */
static inline bool emit_adrp(struct code *code, enum reg reg, uint64_t address) {
    int64_t pages = (int64_t)((address >> IMMEDIATE_BITS) - ((uintptr_t)code->at >> IMMEDIATE_BITS));
    if (fits_signed(pages, 21)) {
        emit(code, 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5 | reg);
    }
    return fits_signed(pages, 21);
}
