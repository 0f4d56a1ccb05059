/* What the translator needs to know about an instruction.
 *
 * All of it follows from the bytes up to ModRM, and a program has few distinct such forms. So Zydis decodes each form
 * once, and a trie remembers the answer. */
#pragma once

#include "engine/counts.h"
#include "engine/x86_64/cpu.h"

enum { MAX_INSTRUCTION = 15 };

enum form_kind {
    FORM_PLAIN,
    FORM_REP,
    /* These end a block. */
    FORM_TRAP, /* what follows may not be code */
    FORM_JUMP,
    FORM_CONDITIONAL,
    FORM_LOOP, /* and jrcxz: conditional, but with no opposite and no long form */
    FORM_XBEGIN,
    FORM_CALL,
    FORM_INDIRECT_JUMP,
    FORM_INDIRECT_CALL,
    FORM_RETURN,
    /* These are a block by themselves. */
    FORM_SYSCALL,
    FORM_EMULATED,
};

enum emulation {
    EMULATE_NOTHING,
    EMULATE_UNSUPPORTED,
    EMULATE_INTERRUPT,
    EMULATE_FAR_RETURN,
    EMULATE_INTERRUPT_RETURN,
    EMULATE_REQUEST,
    /* In repeatable runs only. */
    EMULATE_CPUID,
    EMULATE_XGETBV,
    EMULATE_RDTSC,
    EMULATE_RDTSCP,
    EMULATE_RDPID,
    EMULATE_RDRAND,
};

enum form_trait {
    TRAIT_RIP_RELATIVE = 1 << 0,
    TRAIT_SIB = 1 << 1,
    TRAIT_SIB_DECIDES_LENGTH = 1 << 2, /* SIB base 5 adds a 32-bit displacement */
    TRAIT_EXTENDED_BASE = 1 << 3,      /* the B bit of REX, VEX or EVEX */
    TRAIT_ADDRESS_32 = 1 << 4,
    TRAIT_FS = 1 << 5,
    TRAIT_GS = 1 << 6,             /* has a gs operand, or reads or writes gs itself */
    TRAIT_WRITES_FLAGS = 1 << 7,   /* some, perhaps */
    TRAIT_KILLS_FLAGS = 1 << 8,    /* writes all status flags, reads none, and cannot fault */
    TRAIT_COMPARES = 1 << 9,       /* kills the flags and does nothing else, so it may be run twice */
    TRAIT_KILLS_WRITTEN = 1 << 10, /* writes all of one register, does not read it, and cannot fault */
    TRAIT_LOADS_RSP = 1 << 11,     /* sets rsp from anything but itself or rbp, as unwinders and coroutines do */
};

struct form {
    uint16_t traits;
    uint16_t used, written; /* sets of 1 << enum reg. `used` includes `written`, but not what a SIB byte names */
    uint8_t shape;
    uint8_t kind;
    uint8_t emulation;
    uint8_t opcode;
    uint8_t rex;            /* or 0 */
    uint8_t modrm_offset;   /* 0 if there is none */
    uint8_t immediate_size; /* the bytes after any displacement */
    uint8_t operand_size;
};

struct instruction {
    const uint8_t *bytes;
    uint64_t address;
    struct form form;
};

enum decode_result { DECODE_OK, DECODE_SHORT, DECODE_UNKNOWN };

/* The caller holds the engine's lock. */
enum decode_result decode(const uint8_t *bytes, size_t available, struct form *form);

static inline bool form_is_indirect(const struct form *form) {
    return form->kind >= FORM_INDIRECT_JUMP && form->kind <= FORM_RETURN;
}

static inline bool form_kind_is_call(enum form_kind kind) {
    return kind == FORM_CALL || kind == FORM_INDIRECT_CALL;
}

static inline unsigned form_length(const struct form *form) {
    return form->shape & SHAPE_LENGTH;
}

static inline uint64_t instruction_end(const struct instruction *instruction) {
    return instruction->address + form_length(&instruction->form);
}

int64_t instruction_immediate(const struct instruction *instruction);

/* Where a direct branch leads. */
static inline uint64_t instruction_target(const struct instruction *instruction) {
    return instruction_end(instruction) + instruction_immediate(instruction);
}

/* The address that a rip-relative operand names. */
uint64_t instruction_rip_operand(const struct instruction *instruction);

/* All general registers that it may read or write. */
unsigned instruction_registers(const struct instruction *instruction);

enum counts_ending form_ending(const struct form *form);
