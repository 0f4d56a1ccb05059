/* What the sequences need to know about an instruction, beyond arch/instruction.h.
 *
 * All of it follows from the bytes up to ModRM, and a program has few distinct such forms. So Zydis decodes each form
 * once, and a trie remembers the answer. */
#pragma once

#include "engine/arch/instruction.h"
#include "engine/arch/x86_64/cpu.h"
#include "engine/runtime/archive.h"

enum emulation {
    EMULATE_NOTHING,
    EMULATE_UNSUPPORTED,
    EMULATE_INTERRUPT,
    EMULATE_FAR_RETURN,
    EMULATE_INTERRUPT_RETURN,
    EMULATE_REQUEST,
    /* Only for a struct machine. */
    EMULATE_CPUID,
    EMULATE_XGETBV,
    EMULATE_RDTSC,
    EMULATE_RDTSCP,
    EMULATE_RDPID,
    EMULATE_RDRAND,
    EMULATE_PAUSE,
};

enum {
    TRAIT_RIP_RELATIVE = FIRST_PRIVATE_TRAIT,
    TRAIT_SIB = FIRST_PRIVATE_TRAIT << 1,                /* a form's `used` leaves out what that byte names */
    TRAIT_SIB_DECIDES_LENGTH = FIRST_PRIVATE_TRAIT << 2, /* SIB base 5 adds a 32-bit displacement */
    TRAIT_EXTENDED_BASE = FIRST_PRIVATE_TRAIT << 3,      /* the B bit of REX, VEX or EVEX */
    TRAIT_ADDRESS_32 = FIRST_PRIVATE_TRAIT << 4,
    TRAIT_FS = FIRST_PRIVATE_TRAIT << 5,
    TRAIT_GS = FIRST_PRIVATE_TRAIT << 6,             /* has a gs operand, or reads or writes gs itself */
    TRAIT_WRITES_FLAGS = FIRST_PRIVATE_TRAIT << 7,   /* some, perhaps */
    TRAIT_KILLS_FLAGS = FIRST_PRIVATE_TRAIT << 8,    /* writes all status flags, reads none, and cannot fault */
    TRAIT_COMPARES = FIRST_PRIVATE_TRAIT << 9,       /* kills the flags and does nothing else, so it may run twice */
    TRAIT_KILLS_WRITTEN = FIRST_PRIVATE_TRAIT << 10, /* writes all of one register, does not read it, cannot fault */
};

/* A form's `encoding`. */
struct encoding {
    uint8_t opcode;
    uint8_t rex;                /* or 0 */
    uint8_t modrm_offset : 4;   /* 0 if there is none */
    uint8_t immediate_size : 4; /* the bytes after any displacement */
    uint8_t operand_size : 4;
    uint8_t emulation : 4;
};

_Static_assert(sizeof(struct encoding) == sizeof((struct form){0}).encoding, "it must fit");

#define ENCODING(form) ((struct encoding *)&(form)->encoding)

int64_t instruction_immediate(const struct instruction *instruction);

/* The address that a rip-relative operand names. */
uint64_t instruction_rip_operand(const struct instruction *instruction);

/* Saves or loads the forms that have been learnt. */
void decode_archive(struct archive *archive);
