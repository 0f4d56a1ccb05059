/* The host instructions that generated code is made of, named as in the manual. Each changes the flags only if its
 * namesake does. */
#pragma once

#include "engine/arch/builder.h"
#include "engine/arch/x86_64/cpu.h"
#include "engine/arch/x86_64/layout.h"

/* The low four bits of a conditional jump's opcode. Flipping the lowest gives the opposite. */
enum condition { IF_ZERO = 4, IF_NOT_ZERO = 5, IF_ABOVE = 7, IF_NOT_NEGATIVE = 9, ALWAYS = 16 };

enum { JUMP_SIZE = 5 };
enum {
    REX = 0x40,
    REX_W = 0x48,
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    PREFIX_OPERAND_16 = 0x66,
    PREFIX_ADDRESS_32 = 0x67
};

/* Opcodes of the form `OPCODE reg, r/m`, but for the store. */
enum { ADD = 0x03, SUB = 0x2b, CMP = 0x3b, XCHG = 0x87, STORE = 0x89, LOAD = 0x8b, LEA = 0x8d };
enum { MOVZX_BYTE = 0x0fb6, MOVZX_WORD = 0x0fb7 };

typedef int32_t __attribute__((aligned(1))) loose_int32;

static inline bool fits_int32(int64_t value) {
    return value == (int32_t)value;
}

static inline void emit_byte(struct code *code, unsigned byte) {
    *code->at++ = byte;
}

static inline void emit_int32(struct code *code, int64_t value) {
    *(loose_int32 *)code->at = (int32_t)value;
    code->at += 4;
}

static inline void emit_int64(struct code *code, uint64_t value) {
    emit_int32(code, (int64_t)value);
    emit_int32(code, (int64_t)(value >> 32));
}

/* Copies one instruction. It may read and write up to 16 bytes. */
static inline void emit_bytes(struct code *code, const uint8_t *bytes, unsigned size) {
    __builtin_memcpy(code->at, bytes, 16);
    code->at += size;
}

static inline void emit_modrm(struct code *code, unsigned mode, unsigned reg, unsigned rm) {
    emit_byte(code, mode << 6 | (reg & 7) << 3 | (rm & 7));
}

static inline void emit_rex(struct code *code, bool wide, unsigned reg, unsigned index, unsigned base) {
    unsigned rex = (wide ? REX_W : REX) | (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3;
    if (rex != REX) {
        emit_byte(code, rex);
    }
}

static inline void emit_opcode(struct code *code, unsigned opcode) {
    if (opcode > UINT8_MAX) {
        emit_byte(code, opcode >> 8);
    }
    emit_byte(code, opcode);
}

/* OPCODE reg, other */
static inline void emit_on_register(struct code *code, bool wide, unsigned opcode, unsigned reg, unsigned other) {
    emit_rex(code, wide, reg, 0, other);
    emit_opcode(code, opcode);
    emit_modrm(code, 3, reg, other);
}

/* OPCODE reg, gs:[offset] */
static inline void emit_on_slot(struct code *code, bool wide, unsigned opcode, unsigned reg, int64_t offset) {
    emit_byte(code, PREFIX_GS);
    emit_rex(code, wide, reg, 0, 0);
    emit_byte(code, opcode);
    emit_modrm(code, 0, reg, RSP);
    emit_modrm(code, 0, RSP, RBP); /* as a SIB byte: no index, no base */
    emit_int32(code, offset);
}

/* OPCODE reg, [base + index * scale + offset], where an index of rsp is none */
static inline void emit_on_element(struct code *code, bool wide, unsigned opcode, unsigned reg, unsigned base,
                                   unsigned index, unsigned scale, int32_t offset) {
    bool small = offset == (int8_t)offset;
    bool has_sib = index != RSP || (base & 7) == RSP;
    emit_rex(code, wide, reg, index, base);
    emit_opcode(code, opcode);
    emit_modrm(code, small ? 1 : 2, reg, has_sib ? RSP : base);
    if (has_sib) {
        emit_modrm(code, __builtin_ctz(scale), index, base);
    }
    small ? emit_byte(code, offset) : emit_int32(code, offset);
}

/* OPCODE reg, [base + offset] */
static inline void emit_on_memory(struct code *code, bool wide, unsigned opcode, unsigned reg, unsigned base,
                                  int32_t offset) {
    emit_on_element(code, wide, opcode, reg, base, RSP, 1, offset);
}

/* OPCODE reg, [rip + ...] */
static inline void emit_on_literal(struct code *code, unsigned opcode, unsigned reg, const void *literal) {
    emit_byte(code, opcode);
    emit_modrm(code, 0, reg, RBP);
    emit_int32(code, (const uint8_t *)literal - (code->at + 4));
}

static inline void emit_load_slot(struct code *code, enum reg reg, int64_t offset) {
    emit_on_slot(code, true, LOAD, reg, offset);
}

static inline void emit_load_slot_32(struct code *code, enum reg reg, int64_t offset) {
    emit_on_slot(code, false, LOAD, reg, offset);
}

static inline void emit_store_slot(struct code *code, int64_t offset, enum reg reg) {
    emit_on_slot(code, true, STORE, reg, offset);
}

static inline void emit_set_slot_byte(struct code *code, int64_t offset, uint8_t value) {
    emit_on_slot(code, false, 0xc6, 0, offset);
    emit_byte(code, value);
}

static inline void emit_set_slot_32(struct code *code, int64_t offset, uint32_t value) {
    emit_on_slot(code, false, 0xc7, 0, offset);
    emit_int32(code, value);
}

static inline void emit_set_slot(struct code *code, int64_t offset, uint64_t value) {
    if (fits_int32((int64_t)value)) {
        emit_on_slot(code, true, 0xc7, 0, offset);
        emit_int32(code, (int64_t)value);
    } else {
        emit_set_slot_32(code, offset, value);
        emit_set_slot_32(code, offset + 4, value >> 32);
    }
}

static inline void emit_inc_slot(struct code *code, int64_t offset) {
    emit_on_slot(code, true, 0xff, 0, offset);
}

/* Compares the slot's low byte, or its low 16 bits, with 0. */
static inline void emit_test_slot(struct code *code, int64_t offset, bool is_word) {
    if (is_word) {
        emit_byte(code, PREFIX_OPERAND_16);
    }
    emit_on_slot(code, false, is_word ? 0x83 : 0x80, 7, offset);
    emit_byte(code, 0);
}

static inline void emit_add_slot(struct code *code, int64_t offset, int32_t value) {
    bool small = value == (int8_t)value;
    emit_on_slot(code, true, small ? 0x83 : 0x81, 0, offset);
    small ? emit_byte(code, value) : emit_int32(code, value);
}

static inline void emit_cmp_slot(struct code *code, enum reg reg, int64_t offset) {
    emit_on_slot(code, true, CMP, reg, offset);
}

static inline void emit_cmp_slot_32(struct code *code, int64_t offset, int8_t value) {
    emit_on_slot(code, false, 0x83, 7, offset);
    emit_byte(code, (uint8_t)value);
}

static inline void emit_cmp_slot_any_32(struct code *code, int64_t offset, uint32_t value) {
    emit_on_slot(code, false, 0x81, 7, offset);
    emit_int32(code, value);
}

static inline void emit_load(struct code *code, enum reg reg, enum reg base, int32_t offset) {
    emit_on_memory(code, true, LOAD, reg, base, offset);
}

static inline void emit_store(struct code *code, enum reg base, int32_t offset, enum reg reg) {
    emit_on_memory(code, true, STORE, reg, base, offset);
}

static inline void emit_set(struct code *code, bool wide, enum reg base, int32_t offset, uint32_t value) {
    emit_on_memory(code, wide, 0xc7, 0, base, offset);
    emit_int32(code, value);
}

/* movups in the oldest encoding that reaches the register, or kmov, to [base + offset].
 * VEX and EVEX store the high bits of registers inverted. */
static inline void emit_store_vector(struct code *code, enum reg base, int32_t offset, unsigned number, unsigned size) {
    enum { VEX = 0xc4, EVEX = 0x62, MAP_0F = 1, NO_SOURCE = 0x78, WIDE = 0x80, MOVUPS = 0x11, KMOV = 0x91 };
    enum { XMM_SIZE = 16, YMM_SIZE = 32, ZMM_SIZE = 64 };
    unsigned high_bits = ~((number & 8) << 4 | (base & 8) << 2) & 0xe0;
    if (number >= 16 || size == ZMM_SIZE) {
        emit_byte(code, EVEX);
        emit_byte(code, high_bits | (~number & 16) | MAP_0F);
        emit_byte(code, NO_SOURCE | 4);
        emit_byte(code, (size / YMM_SIZE) << 5 | 8);
    } else if (size == XMM_SIZE) {
        emit_rex(code, false, number, 0, base);
        emit_byte(code, 0x0f);
    } else {
        emit_byte(code, VEX);
        emit_byte(code, high_bits | MAP_0F);
        emit_byte(code, (size == sizeof(uint64_t) ? WIDE : 0) | NO_SOURCE | (size / YMM_SIZE) << 2);
    }
    emit_byte(code, size < XMM_SIZE ? KMOV : MOVUPS);
    emit_modrm(code, 2, number, RSP);
    emit_modrm(code, 0, RSP, base);
    emit_int32(code, offset);
}

static inline void emit_lea(struct code *code, enum reg reg, enum reg base, int32_t offset) {
    emit_on_memory(code, true, LEA, reg, base, offset);
}

static inline void emit_lea_32(struct code *code, enum reg reg, enum reg base, int32_t offset) {
    emit_on_memory(code, false, LEA, reg, base, offset);
}

/* lea reg, [reg + index] */
static inline void emit_lea_sum(struct code *code, enum reg reg, enum reg index) {
    emit_on_element(code, true, LEA, reg, reg, index, 1, 0);
}

/* cmp of 1, 4 or 8 bytes at [base + offset] with a constant */
static inline void emit_cmp_memory(struct code *code, unsigned size, enum reg base, int32_t offset, int32_t value) {
    emit_on_memory(code, size == 8, size == 1 ? 0x80 : 0x81, 7, base, offset);
    if (size == 1) {
        emit_byte(code, value);
    } else {
        emit_int32(code, value);
    }
}

static inline void emit_mov_constant(struct code *code, enum reg reg, uint64_t value) {
    bool wide = value > UINT32_MAX;
    emit_rex(code, wide, 0, 0, reg);
    emit_byte(code, 0xb8 | (reg & 7));
    if (wide) {
        emit_int64(code, value);
    } else {
        emit_int32(code, (int64_t)value);
    }
}

/* add, cmp and their kin, by the number that ModRM gives each */
static inline void emit_with_constant(struct code *code, unsigned operation, unsigned reg, int32_t value) {
    bool small = value == (int8_t)value;
    emit_on_register(code, true, small ? 0x83 : 0x81, operation, reg);
    small ? emit_byte(code, value) : emit_int32(code, value);
}

static inline void emit_add_constant(struct code *code, unsigned reg, int32_t value) {
    emit_with_constant(code, 0, reg, value);
}

static inline void emit_cmp_constant(struct code *code, unsigned reg, int32_t value) {
    emit_with_constant(code, 7, reg, value);
}

/* bextr ecx, eax, bits */
static inline void emit_extract_bits(struct code *code, unsigned bits) {
    enum { VEX = 0xc4, MAP_0F38 = 0xe2, BEXTR = 0xf7 };
    emit_byte(code, VEX);
    emit_byte(code, MAP_0F38);
    emit_byte(code, (~bits & 15) << 3);
    emit_byte(code, BEXTR);
    emit_modrm(code, 3, RCX, RAX);
}

static inline void emit_test_constant(struct code *code, unsigned reg, int32_t value) {
    emit_on_register(code, true, 0xf7, 0, reg);
    emit_int32(code, value);
}

static inline void emit_shift_right_32(struct code *code, unsigned reg, unsigned bits) {
    emit_on_register(code, false, 0xc1, 5, reg);
    emit_byte(code, bits);
}

static inline void emit_not(struct code *code, enum reg reg) {
    emit_on_register(code, true, 0xf7, 2, reg);
}

/* movzx ecx, cl or movzx ecx, cx */
static inline void emit_movzx_rcx(struct code *code, unsigned size) {
    emit_on_register(code, false, size == 1 ? MOVZX_BYTE : MOVZX_WORD, RCX, RCX);
}

static inline void emit_push_int32(struct code *code, int32_t value) {
    emit_byte(code, 0x68);
    emit_int32(code, value);
}

static inline void emit_push_literal(struct code *code, const uint64_t *literal) {
    emit_on_literal(code, 0xff, 6, literal);
}

/* mov ecx, gs:[offset + rcx * 8] */
static inline void emit_load_rcx_from_slots(struct code *code, int32_t offset) {
    emit_byte(code, PREFIX_GS);
    emit_byte(code, LOAD);
    emit_modrm(code, 0, RCX, RSP);
    emit_modrm(code, 3, RCX, RBP);
    emit_int32(code, offset);
}

static inline void emit_push_rcx(struct code *code) {
    emit_byte(code, 0x50 | RCX);
}

static inline void emit_pop_rcx(struct code *code) {
    emit_byte(code, 0x58 | RCX);
}

static inline void emit_gs_base(struct code *code, unsigned operation, enum reg reg) {
    emit_byte(code, 0xf3);
    emit_on_register(code, true, 0x0fae, operation, reg);
}

static inline void emit_rdgsbase(struct code *code, enum reg reg) {
    emit_gs_base(code, 1, reg);
}

static inline void emit_wrgsbase(struct code *code, enum reg reg) {
    emit_gs_base(code, 3, reg);
}

/* lahf; seto al */
static inline void emit_flags_to_ax(struct code *code) {
    emit_byte(code, 0x9f);
    emit_on_register(code, false, 0x0f90, 0, RAX);
}

/* add al, 0x7f: overflows if al is 1, and leaves it with the top bit set in that case alone */
static inline void emit_overflow_from_al(struct code *code) {
    emit_byte(code, 0x04);
    emit_byte(code, 0x7f);
}

static inline void emit_sahf(struct code *code) {
    emit_byte(code, 0x9e);
}

/* Another thread may run a jump while it is patched, which is safe if its displacement lies within one cache line.
 * Idle prefixes move it there without adding an instruction. */
static inline void emit_patch_padding(struct code *code, unsigned opcode_size) {
    while (((uintptr_t)code->at + opcode_size) % 64 > 60) {
        emit_byte(code, 0x2e);
    }
}

/* A jump that can be patched. It is named by its `site`, the address just past it. */
static inline uint8_t *emit_jump(struct code *code, enum condition condition, const void *target) {
    emit_patch_padding(code, condition == ALWAYS ? 1 : 2);
    if (condition == ALWAYS) {
        emit_byte(code, 0xe9);
    } else {
        emit_byte(code, 0x0f);
        emit_byte(code, 0x80 | condition);
    }
    emit_int32(code, (const uint8_t *)target - (code->at + 4));
    return code->at;
}

/* One that is never patched, and so always JUMP_SIZE long. */
static inline void emit_fixed_jump(struct code *code, const void *target) {
    emit_byte(code, 0xe9);
    emit_int32(code, (const uint8_t *)target - (code->at + 4));
}

/* Its site can be patched like a jump's. */
static inline uint8_t *emit_call(struct code *code) {
    emit_patch_padding(code, 1);
    emit_byte(code, 0xe8);
    emit_int32(code, 0);
    return code->at;
}

static inline void emit_return(struct code *code) {
    emit_byte(code, 0xc3);
}

enum { HIDDEN_OPCODE_SIZE = 4 };

/* A nop whose SIB byte and displacement read as a jump, to give short jumps a way on. Returns the jump's start. */
static inline uint8_t *emit_hidden_jump(struct code *code, const uint8_t *target) {
    emit_byte(code, 0x0f);
    emit_byte(code, 0x1f);
    emit_modrm(code, 2, 0, RSP);
    emit_fixed_jump(code, target);
    return code->at - JUMP_SIZE;
}

/* Ends that nop before the jump. It takes one byte, so other threads may be running it. */
static inline void uncover_hidden_jump(uint8_t *nop) {
    emit_modrm(&(struct code){nop + 2}, 3, 0, RAX);
}

static inline uint8_t *emit_xbegin(struct code *code) {
    emit_patch_padding(code, 2);
    emit_byte(code, 0xc7);
    emit_byte(code, 0xf8);
    emit_int32(code, 0);
    return code->at;
}

enum short_jump { JUMP_LOOP = 0xe2, JUMP_IF_RCX_ZERO = 0xe3, JUMP_SHORT = 0xeb };

/* For a jump forward, pass NULL and call land_short_jump with the result. */
static inline uint8_t *emit_short_jump(struct code *code, unsigned opcode, const uint8_t *target) {
    emit_byte(code, opcode);
    emit_byte(code, target != NULL ? target - (code->at + 1) : 0);
    return code->at;
}

static inline void land_short_jump(struct code *code, uint8_t *site) {
    site[-1] = code->at - site;
}

static inline void emit_call_through_literal(struct code *code, const void *literal) {
    emit_on_literal(code, 0xff, 2, literal);
}

static inline void emit_jump_through_literal(struct code *code, const void *literal) {
    emit_on_literal(code, 0xff, 4, literal);
}

/* The literal is aligned, in case the program has turned on alignment checks. */
static inline void emit_far_jump(struct code *code, const void *target) {
    uint8_t *literal = (uint8_t *)(((uintptr_t)code->at + 6 + 7) & -8);
    emit_jump_through_literal(code, literal);
    code->at = literal;
    emit_int64(code, (uintptr_t)target);
}

/* jmp [table + rcx * 8] */
static inline void emit_jump_through_table(struct code *code, int32_t table) {
    emit_byte(code, 0xff);
    emit_modrm(code, 0, 4, RSP);
    emit_modrm(code, 3, RCX, RBP);
    emit_int32(code, table);
}
