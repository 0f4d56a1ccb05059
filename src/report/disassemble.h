/* The machine code in a profile, as text. */
#pragma once

#include "profile/profile.h"

/* Vector instructions work on several elements of a register at once; scalar ones on a single floating-point number. */
enum mnemonic_class { CLASS_GENERAL, CLASS_BRANCH, CLASS_SCALAR, CLASS_VECTOR, CLASS_UNKNOWN, CLASS_COUNT };

static const char *const mnemonic_class_names[CLASS_COUNT] = {"general", "branch", "scalar", "vector", "unknown"};

struct mnemonic {
    const char *prefix; /* "rep ", "lock " or "" */
    const char *name;
    enum mnemonic_class class;
    uint32_t number; /* small, and the same for equal mnemonics */
};

struct assembly {
    char text[128];
    uint64_t target; /* of a direct jump or call; else 0 */
};

struct disassembler {
    const char *architecture;
    struct mnemonic (*mnemonic)(const uint8_t *code, size_t size);
    struct assembly (*assembly)(const uint8_t *code, size_t size, uint64_t address);
};

/* Those of this build, up to a NULL. */
extern const struct disassembler *const disassemblers[];

/* The one for the profile's architecture, or else one that knows no instruction. */
const struct disassembler *disassembler_for(const struct profile *profile);
