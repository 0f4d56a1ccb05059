#include "report/disassemble.h"

#include "base/memory.h"
#include "vm/decode.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

/* Capstone 4 stops at Armv8.0. Of later instructions, these are in most programs, and the rest go by their family. */
static const struct newer {
    uint32_t mask, value;
    const char *name;
    enum mnemonic_class class;
} newer[] = {
    {0xffffffff, 0xd503233f, "paciasp"},
    {0xffffffff, 0xd503237f, "pacibsp"},
    {0xffffffff, 0xd50323bf, "autiasp"},
    {0xffffffff, 0xd50323ff, "autibsp"},
    {0xffffffff, 0xd50320ff, "xpaclri"},
    {0xffffff3f, 0xd503241f, "bti"},
    {0xffffffff, 0xd65f0bff, "retaa", CLASS_BRANCH},
    {0xffffffff, 0xd65f0fff, "retab", CLASS_BRANCH},
    {0xfefffc00, 0xd61f0800, "braa", CLASS_BRANCH},
    {0xfefffc00, 0xd61f0c00, "brab", CLASS_BRANCH},
    {0xfefffc00, 0xd63f0800, "blraa", CLASS_BRANCH},
    {0xfefffc00, 0xd63f0c00, "blrab", CLASS_BRANCH},
    {0x3fa07c00, 0x08a07c00, "cas"},
    {0xbfa07c00, 0x08207c00, "casp"},
    {0x3f20fc00, 0x38200000, "ldadd"},
    {0x3f20fc00, 0x38201000, "ldclr"},
    {0x3f20fc00, 0x38202000, "ldeor"},
    {0x3f20fc00, 0x38203000, "ldset"},
    {0x3f20fc00, 0x38208000, "swp"},
    {0x3ffffc00, 0x38bfc000, "ldapr"},
    {0xfe000000, 0xe4000000, "(sve store)", CLASS_VECTOR},
    {0x9e000000, 0x84000000, "(sve load)", CLASS_VECTOR},
    {0x1e000000, 0x04000000, "(sve)", CLASS_VECTOR},
    {0x9e000000, 0x80000000, "(sme)", CLASS_VECTOR},
};

static const struct newer *find_newer(uint32_t word) {
    for (const struct newer *row = newer; row < newer + COUNT_OF(newer); row++) {
        if ((word & row->mask) == row->value) {
            return row;
        }
    }
    return NULL;
}

static uint32_t word_of(const uint8_t *code, size_t size) {
    uint32_t word = 0;
    memcpy(&word, code, size < sizeof word ? size : sizeof word);
    return word;
}

/* False if Capstone does not know it, or is missing. */
static bool decode_word(uint32_t word, uint64_t address, struct instruction *instruction) {
    static struct decoder decoder;
    static enum { UNTRIED, OPEN, MISSING } state;
    if (state == UNTRIED) {
        struct error error;
        state = decoder_open_for(&decoder, EM_AARCH64, "the profile", &error) ? OPEN : MISSING;
    }
    *instruction = (struct instruction){.address = address};
    return state == OPEN && decoder.decode(&decoder, (const uint8_t *)&word, sizeof word, true, instruction) &&
           instruction->text[0] != '.';
}

static enum mnemonic_class classify(uint32_t word, const struct instruction *instruction) {
    bool uses_vector_registers = (word & 0x0e000000) == 0x0e000000 || (word & 0x0e000000) == 0x0c000000;
    if (!uses_vector_registers) {
        return instruction->flow != FLOW_NEXT && instruction->flow != FLOW_TRAP ? CLASS_BRANCH : CLASS_GENERAL;
    }
    const char *operands = strchr(instruction->text, ' ');
    return operands != NULL && strpbrk(operands, "vq") != NULL ? CLASS_VECTOR : CLASS_SCALAR;
}

static struct mnemonic numbered(const char *name, enum mnemonic_class class) {
    static struct { char *key; } * names;
    if (names == NULL) {
        sh_new_arena(names);
    }
    if (shgeti(names, name) < 0) {
        shputs(names, (__typeof__(*names)){(char *)name});
    }
    ptrdiff_t row = shgeti(names, name);
    return (struct mnemonic){"", names[row].key, class, row * CLASS_COUNT + class};
}

static struct mnemonic disassemble_mnemonic(const uint8_t *code, size_t size) {
    uint32_t word = word_of(code, size);
    const struct newer *row = find_newer(word);
    struct instruction instruction;
    if (row != NULL) {
        return numbered(row->name, row->class);
    }
    if (!decode_word(word, 0, &instruction)) {
        return numbered("(unknown)", CLASS_UNKNOWN);
    }
    enum mnemonic_class class = classify(word, &instruction);
    instruction.text[strcspn(instruction.text, " ")] = '\0';
    return numbered(instruction.text, class);
}

static struct assembly disassemble(const uint8_t *code, size_t size, uint64_t address) {
    uint32_t word = word_of(code, size);
    const struct newer *row = find_newer(word);
    struct assembly assembly = {0};
    struct instruction instruction;
    if (row != NULL && row->mask == UINT32_MAX) {
        snprintf(assembly.text, sizeof assembly.text, "%s", row->name);
    } else if (row != NULL || !decode_word(word, address, &instruction)) {
        snprintf(assembly.text, sizeof assembly.text, "%s (0x%08x)", row != NULL ? row->name : "(unknown)", word);
    } else {
        snprintf(assembly.text, sizeof assembly.text, "%s", instruction.text);
        assembly.target = instruction.flow != FLOW_NEXT ? instruction.reference : 0;
    }
    return assembly;
}

const struct disassembler aarch64_disassembler = {"aarch64", disassemble_mnemonic, disassemble};
