/* What the engine needs to know about an instruction of the program. */
#pragma once

#include "contract/code.h"
#include "engine/arch/arch.h"

enum { MAX_INSTRUCTION = SHAPE_LENGTH };

enum form_kind {
    FORM_PLAIN,
    FORM_ITERATED, /* it does its work as many times as a register says */
    /* These end a block. */
    FORM_TRAP, /* what follows may not be code */
    FORM_JUMP,
    FORM_CONDITIONAL,
    FORM_RIGID_CONDITIONAL, /* it has no opposite, and so ends a trace */
    FORM_TRANSACTION,       /* it begins one, and its target is where an abort leads */
    FORM_CALL,
    FORM_INDIRECT_JUMP,
    FORM_INDIRECT_CALL,
    FORM_RETURN,
    /* These are a block by themselves. */
    FORM_SYSCALL,
    FORM_EMULATED,
};

enum form_trait {
    TRAIT_LOADS_SP = 1 << 0,        /* sets the stack pointer from elsewhere, as unwinders and coroutines do */
    TRAIT_MAY_BE_EMULATED = 1 << 1, /* ask emulate_applies */
    TRAIT_LEADS_NEXT = 1 << 2,      /* nothing may come between it and the next instruction */
    FIRST_PRIVATE_TRAIT = 1 << 3,   /* this and all above are the processor's own */
};

/* What all instructions have in common that differ only in their constants. */
struct form {
    register_set used, written; /* for `used`, see instruction_registers */
    uint16_t traits;
    uint8_t shape;
    uint8_t kind;
    uint32_t encoding; /* the processor's own */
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

enum counts_ending form_ending(const struct form *form);

static inline uint64_t instruction_end(const struct instruction *instruction) {
    return instruction->address + form_length(&instruction->form);
}

/* Where a direct branch leads. */
uint64_t instruction_target(const struct instruction *instruction);

/* The address of the word that an indirect jump or call goes through, if that is fixed, as in a PLT; or 0. The
 * bytes of the `index` instructions before it in its block precede its own. */
uint64_t instruction_target_word(const struct instruction *instruction, unsigned index);

/* All general registers that it may read or write. */
register_set instruction_registers(const struct instruction *instruction);

/* The constant that it adds to the whole of `reg`, which it writes; or 0 if that is not all that it does to it. */
int64_t instruction_constant_move(const struct instruction *instruction, unsigned reg);

/* For an atomic instruction: whether it compares and swaps, and so may store nothing new. */
bool instruction_compares_and_swaps(const struct instruction *instruction);

/* The bits of arch.iteration_register that a FORM_ITERATED counts in. */
uint64_t instruction_iteration_mask(const struct instruction *instruction);
